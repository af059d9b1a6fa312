package forget

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lethe-cdc/lethe/anonymizer"
	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/receipt"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// Match is whom an identifier names. It holds personal data.
type Match struct {
	People []ledger.Person
	// Uncertain says that a mask which others may share was the only evidence.
	Uncertain bool
	// Found counts their rows in ClickHouse and in the source.
	Found ledger.Found
	// Listed holds the tokens under which they are on the denylist already.
	Listed []denylist.Token
}

// NeedsConfirming reports whether erasing the match might hit someone who was not meant.
func (m Match) NeedsConfirming() bool { return len(m.People) > 1 || m.Uncertain }

// Match finds whom each checked identifier names, in the source and in every
// version in ClickHouse. Many cost about as much as one. It changes nothing.
func (s *Service) Match(ctx context.Context, ids []ledger.Identifier) ([]Match, error) {
	groups := map[ledger.Identifier][]int{}
	for i, id := range ids {
		id.Value = ""
		groups[id] = append(groups[id], i)
	}
	matches := make([]Match, len(ids))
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

// settleTimeout is how long someone at a terminal waits to learn that an identifier matches nobody.
const settleTimeout = 10 * time.Second

// MatchSettled is Match for a caller who will take "nobody" for an answer. Someone
// whom the source has already deleted may still be on the way to ClickHouse, so it
// lets the pipeline catch up first. sure is false if that took too long.
func (s *Service) MatchSettled(ctx context.Context, ids []ledger.Identifier) (matches []Match, sure bool, err error) {
	matches, err = s.Match(ctx, ids)
	if err != nil || !slices.ContainsFunc(matches, func(m Match) bool { return len(m.People) == 0 }) {
		return matches, true, err
	}
	waitCtx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if s.Barrier(waitCtx) != nil {
		return matches, false, ctx.Err()
	}
	matches, err = s.Match(ctx, ids)
	return matches, true, err
}

// candidates holds, for each value, the masked keys of the people that it may name.
type candidates map[string][]string

func (c candidates) add(value, key string) {
	if !slices.Contains(c[value], key) {
		c[value] = append(c[value], key)
	}
}

func (s *Service) matchValues(ctx context.Context, id ledger.Identifier, values []string) (map[string]Match, error) {
	o, column, err := s.locate(id)
	if err != nil {
		return nil, err
	}
	scheme := s.scheme(id.Table)
	// sourceKey maps each masked key to the source's, where that is known.
	sure, guessed, sourceKey := candidates{}, candidates{}, map[string]string{}
	named := candidates{}
	if id.Column == "" {
		for _, value := range values {
			named.add(value, value)
		}
	} else if named, err = s.climb(ctx, s.lookInSource, o, column.Name, values, true); err != nil {
		return nil, err
	}
	for value, keys := range named {
		for _, key := range keys {
			sourceKey[s.mask(scheme, key)] = key
			sure.add(value, s.mask(scheme, key))
		}
	}
	if id.Column != "" {
		if err := s.matchMasks(ctx, o, column, values, sure, guessed); err != nil {
			return nil, err
		}
	}

	people := map[string]ledger.Person{}
	for _, key := range slices.Concat(slices.Concat(slices.Collect(maps.Values(sure))...), slices.Concat(slices.Collect(maps.Values(guessed))...)) {
		people[key] = ledger.Person{Key: key, Scheme: scheme.String()}
	}
	if err := s.unmaskKeys(ctx, id.Table, people, sourceKey); err != nil {
		return nil, err
	}
	evidence, err := s.evidence(ctx, id.Table, people)
	if err != nil {
		return nil, err
	}
	matches := map[string]Match{}
	for _, value := range values {
		m := Match{Found: ledger.Found{}}
		for _, key := range slices.Concat(sure[value], guessed[value]) {
			e, guess := evidence[key], !slices.Contains(sure[value], key)
			// The source has said that a person whom it still has does not match.
			if len(e.Found)+len(e.Listed) == 0 || guess && e.Found[receipt.Source][id.Table] > 0 || slices.Contains(m.People, people[key]) {
				continue
			}
			m.People, m.Uncertain, m.Listed = append(m.People, people[key]), m.Uncertain || guess, append(m.Listed, e.Listed...)
			m.Found.Add(e.Found)
		}
		matches[value] = m
	}
	return matches, nil
}

// matchMasks adds the people whose masked column in ClickHouse matches. Only they
// can be found once their row has left the source, or its value has changed.
func (s *Service) matchMasks(ctx context.Context, o schema.Ownership, column *schema.Column, values []string, sure, guessed candidates) error {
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
	found, err := s.climb(ctx, s.lookInClickHouse, o, column.Name, slices.Collect(maps.Keys(valuesOf)), false)
	for masked, keys := range found {
		for _, value := range valuesOf[masked] {
			for _, key := range keys {
				into.add(value, key)
			}
		}
	}
	return err
}

// A look finds rows in one store, in that store's own form of the values.
type look func(context.Context, *schema.Table, source.Lookup) ([]source.Hit, error)

// lookInClickHouse returns the latest of each row's versions that match.
func (s *Service) lookInClickHouse(ctx context.Context, t *schema.Table, l source.Lookup) ([]source.Hit, error) {
	fields := slices.Concat(l.Columns, l.Fields)
	values := slices.Concat(l.Values...)
	var hits []source.Hit
	err := s.Warehouse.SelectTexts(ctx, warehouse.Query{
		Table: t, Fields: fields, Where: schema.Quote(l.Columns[0]) + " IN _lethe_wanted",
		Sets: map[string]*warehouse.Block{"_lethe_wanted": warehouse.SetOf(t.Column(l.Columns[0]).Stored, slices.Values(values))},
		Tail: "ORDER BY " + schema.FieldVersion + " DESC LIMIT 1 BY " + schema.QuoteList(slices.Concat(t.Key, fields[:1])),
	}, func(texts []*string) {
		hits = append(hits, source.Hit{Value: slices.Index(values, *texts[0]), Fields: texts[1:]})
	})
	return hits, err
}

// climb follows links from the rows whose column has one of the values, up to
// the keys of the people whose rows they are.
func (s *Service) climb(ctx context.Context, look look, o schema.Ownership, column string, values []string, anyCase bool) (candidates, error) {
	links, fields := o.Links(), o.Table.Key
	if !o.Self() {
		fields = linkColumns(links)
	}
	hits, err := look(ctx, o.Table, source.Lookup{Selection: source.Selection{Columns: []string{column}, Values: slices.Collect(slices.Chunk(values, 1))}, Typed: anyCase, Fields: fields})
	if err != nil {
		return nil, err
	}
	people := candidates{}
	// above holds, by table and key, the values whose rows point there.
	above := map[string]candidates{}
	for _, hit := range hits {
		for _, i := range deciding(o, hit.Fields) {
			if o.Self() || links[i].Table == o.Subject {
				people.add(values[hit.Value], *hit.Fields[i])
				continue
			}
			if above[links[i].Table] == nil {
				above[links[i].Table] = candidates{}
			}
			above[links[i].Table].add(*hit.Fields[i], values[hit.Value])
		}
	}
	for _, parent := range s.plan.Owned(o.Subject) {
		waiting := above[parent.Table.Name]
		if waiting == nil {
			continue
		}
		found, err := s.climb(ctx, look, parent, parent.Table.Key[0], slices.Collect(maps.Keys(waiting)), false)
		if err != nil {
			return nil, err
		}
		for parentKey, keys := range found {
			for _, value := range waiting[parentKey] {
				for _, key := range keys {
					people.add(value, key)
				}
			}
		}
	}
	return people, nil
}

// unmaskKeys fills in the people's keys in the source. For a hashed key that
// only ClickHouse gave, it has to hash all the source's keys and direct links. One
// that stays unknown thus has no rows there.
func (s *Service) unmaskKeys(ctx context.Context, table string, people map[string]ledger.Person, known map[string]string) error {
	scheme := s.scheme(table)
	for key := range people {
		if scheme.Salt == "" {
			known[key] = key
		}
	}
	unknown := func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(people)), func(key string) bool { _, ok := known[key]; return !ok })
	}
	catalog, err := s.Source.Catalog(ctx)
	if err != nil {
		return err
	}
	for _, o := range s.plan.Owned(table) {
		columns := linkColumns(o.Direct)
		if o.Self() {
			columns = o.Table.Key
		}
		for i := 0; i < len(columns) && unknown(); i++ {
			err := s.Source.Values(ctx, catalog.Table(o.Table.Name), columns[i:i+1], func(texts []string) {
				key := texts[0]
				if masked := s.mask(scheme, key); people[masked].Key == masked {
					known[masked] = key
				}
			})
			if err != nil {
				return err
			}
		}
	}
	for key, person := range people {
		if sourceKey, ok := known[key]; ok {
			person.SourceKey = &sourceKey
			people[key] = person
		}
	}
	return nil
}

// evidence returns what there is of each person, by masked key.
func (s *Service) evidence(ctx context.Context, table string, people map[string]ledger.Person) (map[string]Match, error) {
	all := slices.SortedFunc(maps.Values(people), func(a, b ledger.Person) int { return cmp.Compare(a.Key, b.Key) })
	held, err := s.find(ctx, table, s.seedsOf(table, all))
	if err != nil {
		return nil, err
	}
	inSource, err := s.Source.CountOwned(ctx, s.plan.Owned(table), sourceKeys(all))
	if err != nil {
		return nil, err
	}
	schemes, err := s.Ledger.Schemes(ctx, table)
	if err != nil {
		return nil, err
	}
	tokens := map[string][]denylist.Token{}
	for _, p := range all {
		tokens[p.Key] = []denylist.Token{s.token(table, p)}
		for _, scheme := range schemes {
			if p.SourceKey != nil && len(scheme.Rules) == 1 {
				tokens[p.Key] = append(tokens[p.Key], s.hasher.Token(table, table, s.mask(scheme, *p.SourceKey)))
			}
		}
	}
	listed, err := s.Ledger.Forgotten(ctx, slices.Concat(slices.Collect(maps.Values(tokens))...))
	evidence := map[string]Match{}
	for _, p := range all {
		m := Match{Found: ledger.Found{}}
		for name, rows := range held.counts[s.token(table, p)] {
			m.Found.Raise(receipt.ClickHouse, name, rows)
		}
		if p.SourceKey != nil {
			for name, rows := range inSource[*p.SourceKey] {
				m.Found.Raise(receipt.Source, name, rows)
			}
		}
		for _, token := range tokens[p.Key] {
			m.Listed = union(m.Listed, listed[token])
		}
		evidence[p.Key] = m
	}
	return evidence, err
}

func (s *Service) lookInSource(ctx context.Context, t *schema.Table, l source.Lookup) ([]source.Hit, error) {
	catalog, err := s.Source.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if l.Table = catalog.Table(t.Name); l.Table == nil || slices.ContainsFunc(slices.Concat(l.Columns, l.Fields), func(name string) bool { return l.Table.Column(name) == nil }) {
		return nil, fmt.Errorf("a column of %s does not exist", t.Name)
	}
	return s.Source.Look(ctx, l)
}
