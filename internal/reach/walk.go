package reach

import (
	"context"
	"maps"
	"slices"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/schema"
)

// A Probe asks for the rows whose Columns hold one of some Keys of the table Target.
type Probe struct {
	Columns []string
	Target  *schema.Table
	Keys    []string
}

// Store is a place that holds a pipeline's rows.
type Store interface {
	// Rows returns every version, newest first, of each row that has a version which
	// one of the probes matches. The map's keys are whatever tells the rows apart.
	Rows(ctx context.Context, t *schema.Table, probes []Probe) (map[string][]Row, error)
}

// Search is a question about the people of one subject table.
type Search struct {
	Plan    *schema.Plan
	Subject string
	// Owners starts with the people, and grows.
	Owners Owners
	// Claims holds rows that theirs own, which are theirs unless something else uses them. It grows too.
	Claims Owners
}

// Holdings are what a store has of some people.
type Holdings struct {
	Tables []*TableHoldings
	// Learned holds what the walk added to the search's Owners.
	Learned Owners
	// Claims holds every row that theirs own, whether or not it is theirs too.
	Claims Owners
}

// TableHoldings is one table's part of the Holdings.
type TableHoldings struct {
	*Judge
	// Findings holds each row that has, or had, anything to do with the people.
	Findings []Finding

	rows map[string][]Row
	// asked holds, for the key and for each link, the keys that the store has been asked about.
	asked map[string]map[string]bool
}

func (t *TableHoldings) itself() schema.Link {
	return schema.Link{Columns: t.Table.Key, Table: t.Table.Name}
}

// Finding is what becomes of one row.
type Finding struct {
	// Versions are newest first, each with its verdict.
	Versions []Row
	Verdicts []Verdict
	// Latest is the verdict on the newest version that says whose the row is.
	Latest Verdict
	// Claimants are the people who own the row, though it stays because something else uses it.
	Claimants []denylist.Token
	// Foreign says that such a row belongs to someone else outright.
	Foreign bool
}

// Walk finds the rows that hang from the people. Only the source can say what uses an owned row.
func (s Search) Walk(ctx context.Context, store Store, source *Source) (*Holdings, error) {
	if s.Claims == nil {
		s.Claims = Owners{}
	}
	h := &Holdings{Learned: Owners{}, Claims: s.Claims}
	for _, o := range s.Plan.Owned(s.Subject) {
		h.Tables = append(h.Tables, &TableHoldings{Judge: NewJudge(s.Plan, o, s.Owners.Of), rows: map[string][]Row{}, asked: map[string]map[string]bool{}})
	}
	for grown := true; grown; {
		grown = false
		for _, t := range h.Tables {
			if probes := s.probes(t); len(probes) > 0 {
				rows, err := store.Rows(ctx, t.Table, probes)
				if err != nil {
					return nil, err
				}
				maps.Copy(t.rows, rows)
			}
			grown = s.judgeAll(h, t) || grown
		}
		// Owned rows are decided once every row that goes anyway is known, since such a row is no user.
		for i := 0; i < len(h.Tables) && !grown; i++ {
			var err error
			if grown, err = s.grant(ctx, h, h.Tables[i], source); err != nil {
				return nil, err
			}
		}
	}
	return h, nil
}

// probes returns what the store has yet to be asked about a table.
func (s Search) probes(t *TableHoldings) (probes []Probe) {
	ask := func(l schema.Link, lists ...Owners) {
		p, name := Probe{Columns: l.Columns, Target: s.Plan.Table(l.Table)}, l.String()
		if t.asked[name] == nil {
			t.asked[name] = map[string]bool{}
		}
		for _, list := range lists {
			for key := range list[l.Table] {
				if !t.asked[name][key] {
					t.asked[name][key], p.Keys = true, append(p.Keys, key)
				}
			}
		}
		if len(p.Keys) > 0 {
			probes = append(probes, p)
		}
	}
	ask(t.itself(), s.Owners, s.Claims)
	for _, l := range slices.Concat(t.Links(), t.Mentions) {
		ask(l, s.Owners)
	}
	return probes
}

// judgeAll judges a table's rows afresh, and reports whether that taught anything.
func (s Search) judgeAll(h *Holdings, t *TableHoldings) (grown bool) {
	t.Findings = t.Findings[:0]
	for _, versions := range t.rows {
		f := Finding{Versions: versions, Verdicts: make([]Verdict, len(versions))}
		for i, version := range versions {
			f.Verdicts[i] = t.Judge.Judge(version)
		}
		latest := max(0, slices.IndexFunc(f.Verdicts, func(v Verdict) bool { return !v.Silent }))
		f.Latest = f.Verdicts[latest]
		key, people := t.Key(versions[latest]), f.Latest.People
		if len(people) == 0 {
			f.Claimants = s.Claims.Of(t.Table.Name, key)
			f.Foreign = len(t.applying(t.Table.LinksOf(schema.BelongsTo), versions[latest])) > 0
			t.Findings = append(t.Findings, f)
			continue
		}
		t.Findings = append(t.Findings, f)
		if t.Parent && s.Owners.Add(t.Table.Name, key, people...) {
			h.Learned.Add(t.Table.Name, key, people...)
			// The row is in hand, and needs no second look by its key.
			t.asked[t.itself().String()][key], grown = true, true
		}
		for _, l := range t.Table.LinksOf(schema.Owns) {
			// A marker may hold less than the version before it.
			if i := slices.IndexFunc(versions[latest:], func(r Row) bool { _, ok := t.Target(l, r); return ok || !r.Deleted }); i >= 0 {
				if target, ok := t.Target(l, versions[latest+i]); ok {
					grown = s.Claims.Add(l.Table, target, people...) || grown
				}
			}
		}
	}
	return grown
}

// grant makes the claimed rows of a table the people's, if nothing else uses them.
func (s Search) grant(ctx context.Context, h *Holdings, t *TableHoldings, source *Source) (grown bool, err error) {
	name := t.Table.Name
	open := maps.Clone(s.Claims[name])
	for _, f := range t.Findings {
		if f.Foreign {
			delete(open, t.Key(f.Versions[0]))
		}
	}
	undecided := slices.DeleteFunc(slices.Collect(maps.Keys(open)), func(key string) bool { return s.Owners.Of(name, key) != nil })
	used, err := source.used(ctx, s, t.Table, undecided)
	if err != nil {
		return false, err
	}
	for key, people := range open {
		if !used[key] && s.Owners.Add(name, key, people...) {
			h.Learned.Add(name, key, people...)
			grown = true
		}
	}
	return grown, nil
}

// Doomed returns the versions of a row that must leave the disk, each with the people for whose sake.
//
// A row is whose its latest version says. If it is to be erased, all its versions go.
// Otherwise those go that are stained, and whatever is older, or the row could fall back to it.
func (f Finding) Doomed(visit func(version Row, people []denylist.Token)) {
	var people []denylist.Token
	if f.Latest.Doomed {
		people = f.Latest.People
	}
	for i, v := range f.Verdicts {
		if v.Stained() {
			people = Union(people, v.Named())
		}
		if len(people) > 0 {
			visit(f.Versions[i], people)
		}
	}
}

// NeedsRewrite reports whether the row stays, and its present version must lose some values first.
func (f Finding) NeedsRewrite() bool { return !f.Versions[0].Deleted && len(f.Verdicts[0].Blanks) > 0 }
