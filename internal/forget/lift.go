package forget

import (
	"context"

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
	if len(m.Listed) == 0 {
		return nil, fault.New("there is nothing to lift", "that person has not been forgotten")
	}
	tables := s.plan.Family(id.Table)
	return tables, s.Ledger.Lift(ctx, m.Listed, ledger.Event{Action: "lift", Actor: actor, Table: id.Table, Reason: reason}, tables)
}
