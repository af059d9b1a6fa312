package forget

import (
	"context"
	"math"
	"slices"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/ledger"
)

// Lift ends the suppression of the person whom a checked identifier names, and
// audits that. The pipeline then backfills the tables that it returns, which
// brings back whatever the source still has of them. The receipts stay.
func (s *Service) Lift(ctx context.Context, id ledger.Identifier, actor, reason string) ([]string, error) {
	m, err := s.matchOne(ctx, id)
	if err != nil {
		return nil, err
	}
	tables := s.plan.Family(id.Table)
	withdrawn, err := s.withdraw(ctx, id.Table, m.People[0])
	switch {
	case err != nil:
		return nil, err
	case len(m.Listed)+len(withdrawn) == 0:
		return nil, fault.New("there is nothing to lift", "that person has not been forgotten")
	case len(m.Listed) == 0:
		tables = nil // Nothing of theirs has been erased yet.
	}
	subjects := []denylist.Token{s.token(id.Table, m.People[0])}
	if len(m.Listed) > 0 {
		subjects = m.Listed
	}
	return tables, s.Ledger.Lift(ctx, subjects, withdrawn, ledger.Event{Action: "lift", Actor: actor, Table: id.Table, Reason: reason}, tables)
}

// withdraw returns the open requests that are about a person, without that
// person. One that is then about nobody is lifted, and the others go on.
func (s *Service) withdraw(ctx context.Context, table string, person ledger.Person) (changed []ledger.Request, err error) {
	open, err := s.Ledger.ListRequests(ctx, ledger.RequestPage{OpenOnly: true, Limit: math.MaxInt32})
	if err != nil {
		return nil, err
	}
	open = slices.DeleteFunc(open, func(r ledger.Request) bool { return r.Identifier.Table != table })
	matches, _, err := s.matchRequests(ctx, open)
	if err != nil {
		return nil, err
	}
	same := func(p ledger.Person) bool { return p.Key == person.Key }
	for i, r := range open {
		if len(r.People) == 0 {
			r.People = matches[i].People
		}
		if !slices.ContainsFunc(r.People, same) {
			continue
		}
		if r.Stage == ledger.Received && len(r.People) > 1 {
			return nil, fault.New("try again when `lethe requests` no longer shows it as queued", "request %s is about several people, and has yet to be taken up", r.ID)
		}
		r.People = slices.DeleteFunc(r.People, same)
		r.Subjects = slices.DeleteFunc(r.Subjects, func(token denylist.Token) bool { return token == s.token(table, person) })
		if len(r.People) == 0 {
			r.Stage, r.Reason = ledger.Lifted, "the suppression was lifted before the erasure finished"
		}
		changed = append(changed, r)
	}
	return changed, nil
}
