package scaffold

import (
	"slices"

	"github.com/lethe-cdc/lethe/internal/detect"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
)

// A reference is one column of a foreign key between tables that are copied.
type reference struct {
	table, parent *table
	column, to    *column
	// linkable says that a belongs_to could follow it.
	linkable bool
}

func resolveReferences(tables []*table, foreignKeys []source.ForeignKey) (references []reference) {
	byName := map[schema.TableName]*table{}
	for _, t := range tables {
		byName[t.Name] = t
	}
	for _, k := range foreignKeys {
		t, parent := byName[k.Table], byName[k.Parent]
		if t == nil || parent == nil {
			continue
		}
		for i, name := range k.Columns {
			r := reference{table: t, parent: parent, column: t.column(name), to: parent.column(k.ParentColumns[i])}
			if r.column == nil || r.to == nil || schema.StoredName(r.column.Name) != r.column.Name || uncarried(r.column.SourceColumn)+uncarried(r.to.SourceColumn) != "" {
				continue
			}
			from, to := r.column.Type, r.to.Type
			r.linkable = t != parent && parent.identifiable() && r.to.Name == parent.Key[0] && !from.Array &&
				(from.Kind == to.Kind || from.Kind.Integer() && to.Kind.Integer())
			references = append(references, r)
		}
	}
	return references
}

// identifiable reports whether a request or a link can name one of the table's rows.
func (t *table) identifiable() bool {
	kind := t.column(t.Key[0]).Type.Kind
	return len(t.Key) == 1 && (kind.Integer() || kind == schema.Text || kind == schema.UUID)
}

func (t *table) holds(categories ...detect.Category) bool {
	return slices.ContainsFunc(t.columns, func(c *column) bool { return slices.Contains(categories, c.Category) })
}

func (t *table) owned() bool { return t.subject != "" || len(t.links) > 0 }

// leadsTo reports whether following links from the table reaches one that matches.
func (t *table) leadsTo(matches func(*table) bool, seen map[*table]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	return matches(t) || slices.ContainsFunc(t.links, func(r reference) bool { return r.parent.leadsTo(matches, seen) })
}

// chooseLinks proposes the tables of people, and the links that lead to them. A
// link erases rows, so one that may not mean "belongs to" is left as a doubt.
func chooseLinks(tables []*table, references []reference) {
	for _, t := range tables {
		if t.identifiable() && detect.People(t.Name.Table) {
			t.subject = "its name suggests people"
		}
	}
	references = slices.DeleteFunc(slices.Clone(references), func(r reference) bool { return !r.linkable })
	// An order that names a customer and a clerk is the customer's.
	link(references, func(r reference) bool { return !detect.Staff(r.parent.Name.Table) })
	for _, t := range tables {
		if !t.owned() && t.identifiable() && t.holds(detect.Name, detect.Email, detect.Birth) &&
			!slices.ContainsFunc(references, func(r reference) bool { return r.table == t && r.parent.owned() && !detect.Role(r.column.Name) }) {
			t.subject = "it holds names, emails or birth dates, and belongs to nobody else"
		}
	}
	link(references, func(r reference) bool { return !r.table.owned() || !r.parent.leadsTo(isStaff, map[*table]bool{}) })
	for _, r := range references {
		if r.parent.subject != "" && !r.table.linksBy(r.column) {
			r.table.doubts = append(r.table.doubts, r)
		}
	}
}

func isStaff(t *table) bool { return t.subject != "" && detect.Staff(t.Name.Table) }

func (t *table) linksBy(c *column) bool {
	return slices.ContainsFunc(t.links, func(r reference) bool { return r.column == c })
}

// link adds the allowed references that lead to people and close no circle.
func link(references []reference, allowed func(reference) bool) {
	for grown := true; grown; {
		grown = false
		for _, r := range references {
			t := r.table
			if t.subject == "" && r.parent.owned() && !t.linksBy(r.column) && !detect.Role(r.column.Name) && allowed(r) &&
				!r.parent.leadsTo(func(above *table) bool { return above == t }, map[*table]bool{}) {
				t.links, grown = append(t.links, r), true
			}
		}
	}
}
