package forget

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/reach"
	"github.com/lethe-cdc/lethe/internal/receipt"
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

// searchSource is searchFor, for those of the people whose keys the source knows.
func (s *Service) searchSource(source *reach.Source, table string, people []ledger.Person) reach.Search {
	var known []ledger.Person
	for _, p := range people {
		if p.SourceKey != nil {
			known = append(known, ledger.Person{Key: source.MaskKey(s.plan.Table(table), *p.SourceKey)})
		}
	}
	return s.searchFor(table, known)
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

// A census holds what has been found of each person.
type census map[denylist.Token]ledger.Found

// outcomes is the part of a [ledger.Found] that counts rows by their outcome's JSON, not by table.
const outcomes = "outcomes"

func (c census) add(person denylist.Token, store, name string, count int64) {
	if c[person] == nil {
		c[person] = ledger.Found{}
	}
	c[person].Add(ledger.Found{store: {name: count}})
}

// of returns the sum for some people.
func (c census) of(people []denylist.Token) ledger.Found {
	total := ledger.Found{}
	for _, person := range people {
		total.Add(c[person])
	}
	return total
}

// addCopies counts the versions in ClickHouse that must go, and what becomes of its present rows.
func (c census) addCopies(held *reach.Holdings) {
	for _, t := range held.Tables {
		for _, f := range t.Findings {
			f.Doomed(func(_ reach.Row, people []denylist.Token) {
				for _, person := range people {
					c.add(person, receipt.ClickHouse, t.Table.Name, 1)
				}
			})
		}
	}
	for person, counts := range held.Count() {
		for outcome, rows := range counts {
			name, _ := json.Marshal(outcome) // It is three texts.
			c.add(person, outcomes, string(name), rows)
		}
	}
}

// addSource counts the source's rows that are the people's, and those that mention them.
func (c census) addSource(held *reach.Holdings) {
	for person, counts := range held.Count() {
		for outcome, rows := range counts {
			switch {
			case strings.HasPrefix(outcome.Link, string(schema.Mentions)+" "):
				c.add(person, receipt.SourceMentions, outcome.Table, rows)
			case outcome.Action != reach.Shared:
				c.add(person, receipt.Source, outcome.Table, rows)
			}
		}
	}
}
