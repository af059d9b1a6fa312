package forget

import (
	"context"
	"maps"
	"slices"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/reach"
	"github.com/lethe-cdc/lethe/internal/rowkey"
	"github.com/lethe-cdc/lethe/schema"
)

// searchFor returns the search for people of one table.
func (s *Service) searchFor(table string, people []ledger.Person) reach.Search {
	search := reach.Search{Plan: s.plan, Subject: table, Owners: reach.Owners{}}
	for _, p := range people {
		search.Owners.Add(table, p.Key, s.token(table, p))
	}
	return search
}

// find returns every version and delete marker in ClickHouse that has to do with a search's people.
func (s *Service) find(ctx context.Context, search reach.Search) (*reach.Holdings, error) {
	source, err := s.source(ctx)
	if err != nil {
		return nil, err
	}
	return search.Walk(ctx, copies{s}, source)
}

// searchSource is searchFor, for what the source knows of the people.
func (s *Service) searchSource(source *reach.Source, table string, people []ledger.Person) reach.Search {
	search := reach.Search{Plan: s.plan, Subject: table, Owners: reach.Owners{}, Claims: reach.Owners{}}
	owned := s.plan.Owned(table)
	for _, p := range people {
		if p.SourceKey != nil {
			p.Key = source.MaskKey(s.plan.Table(table), *p.SourceKey)
			search.Owners.Add(table, p.Key, s.token(table, p))
		}
		for _, o := range owned {
			for _, key := range p.Anchors[o.Table.Name] {
				if o.Owned {
					search.Claims.Add(o.Table.Name, source.MaskKey(o.Table, key), s.token(table, p))
				}
			}
		}
	}
	return search
}

// withDetached adds to a search the people's rows that may have been detached, from which others still hang.
func (s *Service) withDetached(search reach.Search, source *reach.Source, people []ledger.Person) reach.Search {
	for _, o := range s.plan.Owned(search.Subject) {
		for _, p := range people {
			for _, key := range p.Anchors[o.Table.Name] {
				if !o.Owned {
					search.Owners.Add(o.Table.Name, source.MaskKey(o.Table, key), s.token(search.Subject, p))
				}
			}
		}
	}
	return search
}

// anchor gives each of the people their Anchors, from what has been found of them.
func (s *Service) anchor(ctx context.Context, table string, people []ledger.Person, inSource, inCopies *reach.Holdings) error {
	source, err := s.source(ctx)
	if err != nil {
		return err
	}
	anchors := map[denylist.Token]map[string][]string{}
	for i, p := range people {
		people[i].Anchors = map[string][]string{}
		anchors[s.token(table, p)] = people[i].Anchors
	}
	for _, o := range s.plan.Owned(table) {
		name, rows := o.Table.Name, reach.Owners{}
		lists := []reach.Owners{inSource.Claims, inCopies.Claims}
		if !o.Owned && o.Table.Fate() == schema.Detach {
			lists = append(lists, inSource.Learned)
		}
		for _, list := range lists {
			for key, owners := range list[name] {
				rows.Add(name, key, owners...)
			}
		}
		unmasked, err := source.Unmask(ctx, o.Table, slices.Collect(maps.Keys(rows[name])))
		if err != nil {
			return err
		}
		for key, texts := range unmasked {
			for _, person := range rows.Of(name, key) {
				anchors[person][name] = append(anchors[person][name], rowkey.Join(texts))
			}
		}
	}
	return nil
}

// findInSource returns the source's rows that have to do with people of one table.
func (s *Service) findInSource(ctx context.Context, table string, people []ledger.Person) (*reach.Holdings, error) {
	source, err := s.source(ctx)
	if err != nil {
		return nil, err
	}
	return s.searchSource(source, table, people).Walk(ctx, source, source)
}

// entries returns the denylist's entries for the rows that a walk has learned to be the people's.
func (s *Service) entries(subject string, learned reach.Owners, claimed bool) (entries []ledger.Entry) {
	for table, rows := range learned {
		scheme := s.scheme(table)
		for key, people := range rows {
			for _, person := range people {
				entries = append(entries, ledger.Entry{
					Token: s.hasher.Token(subject, table, key), Via: person, SubjectTable: subject, Table: table, Scheme: scheme, Key: &key, Claimed: claimed,
				})
			}
		}
	}
	return entries
}
