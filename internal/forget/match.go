package forget

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lethe-cdc/lethe/anonymizer"
	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/reach"
	"github.com/lethe-cdc/lethe/internal/receipt"
	"github.com/lethe-cdc/lethe/internal/rowkey"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// A match is whom an identifier names. It holds personal data.
type match struct {
	People []ledger.Person
	// Uncertain says that a mask which others may share was the only evidence.
	Uncertain bool
	// Found counts their rows in ClickHouse and in the source.
	Found ledger.Found
	// Listed holds the tokens under which they are on the denylist already.
	Listed []denylist.Token
}

// needsConfirming reports whether erasing the match might hit someone who was not meant.
func (m match) needsConfirming() bool { return len(m.People) > 1 || m.Uncertain }

// doubt says why a match needs confirming.
func (m match) doubt() string {
	if len(m.People) > 1 {
		return fmt.Sprintf("matches %d people", len(m.People))
	}
	return "matches only through a mask that other people may share"
}

// matchAll finds whom each checked identifier names, in the source and in every
// version in ClickHouse. Many cost about as much as one. It changes nothing.
func (s *Service) matchAll(ctx context.Context, ids []ledger.Identifier) ([]match, error) {
	groups := map[ledger.Identifier][]int{}
	for i, id := range ids {
		id.Value = ""
		groups[id] = append(groups[id], i)
	}
	matches := make([]match, len(ids))
	for group, members := range groups {
		values := make([]string, len(members))
		for n, i := range members {
			values[n] = ids[i].Value
		}
		found, err := s.matchValues(ctx, group, values)
		if err != nil {
			return nil, err
		}
		for _, i := range members {
			matches[i] = found[ids[i].Value]
		}
	}
	return matches, nil
}

// ErrNobody and errSeveral say that an identifier does not name exactly one person.
var (
	ErrNobody  = fault.New("check it, and the column that it is from", "the identifier matches nobody")
	errSeveral = fault.New("name the person by their key", "the identifier does not single out one person")
)

func (s *Service) matchOne(ctx context.Context, id ledger.Identifier) (match, error) {
	matches, err := s.matchAll(ctx, []ledger.Identifier{id})
	switch {
	case err != nil:
		return match{}, err
	case len(matches[0].People) == 0:
		return match{}, ErrNobody
	case matches[0].needsConfirming():
		return match{}, errSeveral
	}
	return matches[0], nil
}

// settleTimeout is how long someone at a terminal waits to learn that an identifier matches nobody.
const settleTimeout = 10 * time.Second

// matchSettled is matchAll for a caller who will take "nobody" for an answer. Someone
// whom the source has already deleted may still be on the way to ClickHouse, so it
// lets the pipeline catch up first. sure is false if that took too long.
func (s *Service) matchSettled(ctx context.Context, ids []ledger.Identifier) (matches []match, sure bool, err error) {
	matches, err = s.matchAll(ctx, ids)
	if err != nil || !slices.ContainsFunc(matches, func(m match) bool { return len(m.People) == 0 }) {
		return matches, true, err
	}
	waitCtx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if s.Barrier(waitCtx) != nil {
		return matches, false, ctx.Err()
	}
	matches, err = s.matchAll(ctx, ids)
	return matches, true, err
}

// candidates holds, for each value, the masked keys of the people that it may name.
type candidates map[string][]string

func (c candidates) add(value, key string) {
	if !slices.Contains(c[value], key) {
		c[value] = append(c[value], key)
	}
}

func (s *Service) matchValues(ctx context.Context, id ledger.Identifier, values []string) (map[string]match, error) {
	o, columns, err := s.locate(id)
	if err != nil {
		return nil, err
	}
	source, err := s.source(ctx)
	if err != nil {
		return nil, err
	}
	scheme, sure, guessed := s.scheme(id.Table), candidates{}, candidates{}
	if id.Column == "" {
		for _, value := range values {
			texts, _ := rowkey.Parse(value, len(columns)) // It has been checked.
			sure.add(value, source.MaskKey(o.Table, rowkey.Join(texts)))
		}
	} else {
		if err := s.matchSource(ctx, source, o, columns[0], values, sure); err != nil {
			return nil, err
		}
		if err := s.matchMasks(ctx, o, columns[0], values, sure, guessed); err != nil {
			return nil, err
		}
	}

	people := map[string]ledger.Person{}
	for _, key := range slices.Concat(slices.Concat(slices.Collect(maps.Values(sure))...), slices.Concat(slices.Collect(maps.Values(guessed))...)) {
		people[key] = ledger.Person{Key: key, Scheme: scheme.String()}
	}
	if err := s.unmaskKeys(ctx, id.Table, people); err != nil {
		return nil, err
	}
	evidence, err := s.evidence(ctx, id.Table, people)
	if err != nil {
		return nil, err
	}
	matches := map[string]match{}
	for _, value := range values {
		m := match{Found: ledger.Found{}}
		for _, key := range slices.Concat(sure[value], guessed[value]) {
			e, guess := evidence[key], !slices.Contains(sure[value], key)
			// The source has said that a person whom it still has does not match.
			if len(e.Found)+len(e.Listed) == 0 || guess && e.Found[receipt.Source][id.Table] > 0 || slices.ContainsFunc(m.People, func(p ledger.Person) bool { return p.Key == key }) {
				continue
			}
			m.People, m.Uncertain, m.Listed = append(m.People, people[key]), m.Uncertain || guess, append(m.Listed, e.Listed...)
			m.Found.Add(e.Found)
		}
		matches[value] = m
	}
	return matches, nil
}

// matchSource adds the people whose column in the source matches, in any letter case.
func (s *Service) matchSource(ctx context.Context, source *reach.Source, o schema.Ownership, column schema.Column, values []string, sure candidates) error {
	hits, err := source.Look(ctx, o.Table, []string{column.Name}, slices.Collect(slices.Chunk(values, 1)), true)
	if err != nil {
		return err
	}
	leads := make([]reach.Lead, len(hits))
	for i, hit := range hits {
		leads[i] = reach.Lead{Value: values[hit.Value], Row: source.Row(o.Table, hit)}
	}
	return reach.Climb(ctx, s.plan, source, o, leads, sure.add)
}

// matchMasks adds the people whose masked column in ClickHouse matches. Only they
// can be found once their row has left the source, or its value has changed.
func (s *Service) matchMasks(ctx context.Context, o schema.Ownership, column schema.Column, values []string, sure, guessed candidates) error {
	valuesOf, into := candidates{}, sure
	for _, value := range values {
		for _, spelling := range []string{value, strings.ToLower(value)} {
			masked, unique, ok := anonymizer.MaskText(column.Rule, s.salts[s.plan.Salt], spelling)
			if !ok {
				return nil
			}
			if valuesOf.add(masked, value); !unique {
				into = guessed
			}
		}
	}

	// It takes the latest of each row's versions that match.
	var leads []reach.Lead
	err := s.Warehouse.SelectTexts(ctx, warehouse.Query{
		Table: o.Table, Fields: append([]string{column.Name}, o.Table.LinkFields()...), Where: schema.Quote(column.Name) + " IN _lethe_wanted",
		Sets: map[string]*warehouse.Block{"_lethe_wanted": warehouse.SetOf(column.Stored, maps.Keys(valuesOf))},
		Tail: "ORDER BY " + schema.FieldVersion + " DESC LIMIT 1 BY " + schema.QuoteList(slices.Concat(o.Table.Key, []string{column.Name})),
	}, func(texts []*string) {
		for _, value := range valuesOf[*texts[0]] {
			leads = append(leads, reach.Lead{Value: value, Row: reach.Row{Texts: texts[1:]}})
		}
	})
	if err != nil {
		return err
	}
	return reach.Climb(ctx, s.plan, copies{s}, o, leads, into.add)
}

// unmaskKeys fills in the people's keys in the source. One that stays unknown has no rows there.
func (s *Service) unmaskKeys(ctx context.Context, table string, people map[string]ledger.Person) error {
	source, err := s.source(ctx)
	if err != nil {
		return err
	}
	unmasked, err := source.Unmask(ctx, s.plan.Table(table), slices.Collect(maps.Keys(people)))
	for key, texts := range unmasked {
		person := people[key]
		person.SourceKey = new(rowkey.Join(texts))
		people[key] = person
	}
	return err
}

// evidence returns what there is of each person, by masked key, and fills in their Anchors.
func (s *Service) evidence(ctx context.Context, table string, people map[string]ledger.Person) (map[string]match, error) {
	all, counts := slices.Collect(maps.Values(people)), census{}
	// The source comes first, since it unmasks the keys that the other walk asks about.
	inSource, err := s.findInSource(ctx, table, all)
	if err != nil {
		return nil, err
	}
	inCopies, err := s.find(ctx, s.searchFor(table, all))
	if err != nil {
		return nil, err
	}
	if err := s.anchor(ctx, table, all, inSource, inCopies); err != nil {
		return nil, err
	}
	// Only ClickHouse knows what a row that has left the source owned.
	if len(inCopies.Claims) > 0 {
		if inSource, err = s.findInSource(ctx, table, all); err != nil {
			return nil, err
		}
	}
	counts.addSource(inSource)
	counts.addCopies(inCopies)

	var tokens []denylist.Token
	var sourceKeys []string
	for _, p := range all {
		if tokens = append(tokens, s.token(table, p)); p.SourceKey != nil {
			sourceKeys = append(sourceKeys, *p.SourceKey)
		}
	}
	listedNow, err := s.Ledger.Forgotten(ctx, tokens)
	if err != nil {
		return nil, err
	}
	listedEver, err := s.listed(ctx, table, table, sourceKeys)
	evidence := map[string]match{}
	for i, p := range all {
		m := match{Found: counts.of(tokens[i : i+1]), Listed: listedNow[tokens[i]]}
		if p.SourceKey != nil {
			m.Listed = reach.Union(m.Listed, listedEver[*p.SourceKey])
		}
		evidence[p.Key], people[p.Key] = m, p
	}
	return evidence, err
}
