package forget

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/receipt"
	"github.com/lethe-cdc/lethe/schema"
)

// Evidence is when and how far a store was read back. It names nobody.
type Evidence struct {
	At time.Time `json:"at"`
	// From and To bound the offsets that it covers, in Kafka.
	From kafka.Offsets `json:"from,omitempty"`
	To   kafka.Offsets `json:"to,omitempty"`
}

// seeds returns, by subject table, the listed rows that this erasure has claimed.
// One that an earlier salt masked has no rows left to find.
func (s *Service) seeds(ctx context.Context) (map[string]owners, error) {
	claimed, err := s.Ledger.Seeds(ctx)
	seeds, schemes := map[string]owners{}, map[string]string{}
	for _, t := range s.plan.Tables {
		schemes[t.Name] = s.scheme(t.Name).String()
	}
	for _, subject := range s.plan.Subjects() {
		seeds[subject] = owners{}
	}
	for _, seed := range claimed {
		if w := seeds[seed.SubjectTable]; w != nil && seed.Scheme == schemes[seed.Table] {
			w.add(seed.Table, seed.Key, seed.Subject)
		}
	}
	return seeds, err
}

// EraseClickHouse removes the people's rows from ClickHouse's files. It comes
// before Kafka, which takes longer, and Conclude repeats it.
func (s *Service) EraseClickHouse(ctx context.Context) error {
	if tables, err := s.Warehouse.Rebuilding(ctx, s.linked()); err != nil {
		return err
	} else if len(tables) > 0 {
		return fault.New("finish it with `lethe provision`", "a rebuild of %s was interrupted, and ClickHouse still keeps the old rows for readers", strings.Join(tables, ", "))
	}
	if err := s.listSourceParents(ctx); err != nil {
		return err
	}
	if err := s.Ledger.ClaimSeeds(ctx); err != nil {
		return err
	}
	_, err := s.eraseClickHouse(ctx)
	return err
}

// listSourceParents puts the people's rows that the source has on the denylist. One
// that never reached ClickHouse, having been quarantined, may have children that did.
func (s *Service) listSourceParents(ctx context.Context) error {
	requests, err := s.Ledger.RequestsAt(ctx, ledger.Erasing)
	if err != nil {
		return err
	}
	var entries []ledger.Entry
	for subject, people := range sourceKeysByTable(requests) {
		parents, err := s.Source.Parents(ctx, s.plan.Owned(subject), people)
		if err != nil {
			return err
		}
		for _, p := range parents {
			scheme := s.scheme(p.Table)
			key := s.mask(scheme, p.Key)
			entries = append(entries, ledger.Entry{
				Token: s.hasher.Token(subject, p.Table, key), Via: s.hasher.Token(subject, subject, s.mask(s.scheme(subject), p.Person)),
				SubjectTable: subject, Table: p.Table, Scheme: scheme, Key: &key,
			})
		}
	}
	return s.Ledger.Deny(ctx, entries)
}

// eraseAttempts bounds how often rows may reappear before that counts as a fault.
const eraseAttempts = 20

// eraseClickHouse erases until a search finds nothing, and returns when that was.
func (s *Service) eraseClickHouse(ctx context.Context) (time.Time, error) {
	if err := s.Warehouse.RequireSingleNode(ctx); err != nil {
		return time.Time{}, err
	}
	for range eraseAttempts {
		// A batch that was masked before the list last grew may still be on its way.
		if err := s.Drain(ctx, s.plan); err != nil {
			return time.Time{}, err
		}
		seeds, err := s.seeds(ctx)
		if err != nil {
			return time.Time{}, err
		}
		clean := true
		for subject, w := range seeds {
			held, err := s.find(ctx, subject, w)
			if err == nil && !held.empty() {
				clean, err = false, s.eraseHoldings(ctx, held)
			}
			if err != nil {
				return time.Time{}, err
			}
		}
		if clean {
			var tables []string
			for _, t := range s.linked() {
				tables = append(tables, t.Target)
			}
			err := s.Warehouse.AwaitRemoval(ctx, tables)
			return time.Now(), err
		}
	}
	return time.Time{}, errors.New("the rows keep reappearing in ClickHouse; see whether something besides Lethe's anonymizer writes to the clean topics or the tables")
}

func (s *Service) eraseHoldings(ctx context.Context, held *holdings) error {
	// The parents are listed first: once they are erased, nothing else leads to their children.
	if err := s.Ledger.Deny(ctx, held.parents); err != nil {
		return err
	}
	if err := s.Ledger.NeedScrub(ctx); err != nil {
		return err
	}
	if err := s.tally(ctx, receipt.ClickHouse, held.counts); err != nil {
		return err
	}
	for _, t := range held.tables {
		if t.doomed.Rows() > 0 {
			if err := s.Warehouse.EraseRows(ctx, t.Table, t.doomed); err != nil {
				return err
			}
		}
	}
	return nil
}

// tally records, before they are removed, what was found of each request's people.
func (s *Service) tally(ctx context.Context, store string, counts map[denylist.Token]map[string]int64) error {
	requests, err := s.Ledger.RequestsAt(ctx, ledger.Erasing)
	if err != nil {
		return err
	}
	for _, r := range requests {
		total := ledger.Found{}
		for _, person := range r.Subjects {
			total.Add(ledger.Found{store: counts[person]})
		}
		for table, count := range total[store] {
			r.Found.Raise(store, table, count)
		}
	}
	return s.Ledger.Update(ctx, requests, nil)
}

func topicsOf(tables []*schema.Table, topic func(*schema.Table) string) []string {
	topics := make([]string, len(tables))
	for i, t := range tables {
		topics[i] = topic(t)
	}
	return topics
}

func rawTopic(t *schema.Table) string   { return t.RawTopic }
func cleanTopic(t *schema.Table) string { return t.CleanTopic }

// PurgeRawTopics empties the raw topics of the linked tables, for everyone:
// Kafka cannot remove single records from them, and they have all been masked.
func (s *Service) PurgeRawTopics(ctx context.Context) (e Evidence, err error) {
	topics := topicsOf(s.linked(), rawTopic)
	if e.From, err = s.Kafka.StartOffsets(ctx, topics...); err != nil {
		return e, err
	}
	e.To, err = s.Kafka.Purge(ctx, topics, s.Trimmer())
	e.At = time.Now()
	return e, err
}
