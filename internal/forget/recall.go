package forget

import (
	"context"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// Recall looks for forgotten people who have come back to ClickHouse, as from a
// restored backup or a sink that stalled and woke, and leaves them for the next
// erasure. It returns how many listed rows it found something of.
//
// The denylist cannot be turned back into keys, so this reads every link.
func (s *Service) Recall(ctx context.Context) (int, error) {
	var list denylist.List
	if err := s.Ledger.SyncList(ctx, &list, s.state); err != nil || list.Len() == 0 {
		return 0, err
	}
	var entries []ledger.Entry
	seen := map[denylist.Token]bool{}
	for _, subject := range s.plan.Subjects() {
		for _, o := range s.plan.Owned(subject) {
			links := o.Links()
			if o.Self() {
				links = []schema.Link{{Columns: o.Table.Key, Table: subject}}
			}
			for _, link := range links {
				progress.Note(ctx, "reading %s.%s", o.Table.Name, link.Column())
				q := warehouse.Query{Table: o.Table, Fields: link.Columns, Where: "1", Tail: "GROUP BY " + schema.QuoteList(link.Columns) + " " + hiddenToo}
				if link.Table != subject && len(o.Direct) > 0 {
					for _, direct := range o.Direct {
						q.Where += " AND " + schema.Quote(direct.Column()) + " IS NULL"
					}
				}
				scheme := s.scheme(link.Table)
				err := s.Warehouse.SelectTexts(ctx, q, func(texts []*string) {
					if texts[0] == nil {
						return
					}
					token := s.hasher.Token(subject, link.Table, *texts[0])
					if via, ok := s.listedAs(&list, subject, link.Table, scheme, *texts[0], token); ok && !seen[token] {
						seen[token] = true
						entries = append(entries, ledger.Entry{Token: token, Via: via, SubjectTable: subject, Table: link.Table, Scheme: scheme, Key: texts[0]})
					}
				})
				if err != nil {
					return 0, err
				}
			}
		}
	}
	return len(entries), s.Ledger.Deny(ctx, entries)
}

// listedAs returns the token under which a masked key is on the list. A key that
// passes through now may be there under the hash of an earlier plan.
func (s *Service) listedAs(list *denylist.List, subject, table string, scheme denylist.Scheme, key string, token denylist.Token) (denylist.Token, bool) {
	if list.Has(token) || scheme.Salt != "" {
		return token, list.Has(token)
	}
	for _, earlier := range list.Schemes(table) {
		if earlier.Salt != "" && len(earlier.Rules) == 1 {
			if token := s.hasher.Token(subject, table, s.mask(earlier, key)); list.Has(token) {
				return token, true
			}
		}
	}
	return token, false
}
