package schema

import "slices"

// LinkKind says what a link means for the row that has it.
type LinkKind string

// BelongsTo says that the row is a thing of the row that it points to.
const BelongsTo LinkKind = "belongs_to"

// Link points from some columns of a row to the key of another table.
type Link struct {
	Kind    LinkKind `json:"kind"`
	Columns []string `json:"columns"`
	Table   string   `json:"table"`
}

// Column returns the link's column. A link has exactly one, as does the key that it points to.
func (l Link) Column() string { return l.Columns[0] }

// Ownership says how the rows of one table belong to the people of one subject table.
//
// A row is a person's if a direct link names them. Only a row whose direct
// links are all NULL follows its chained links, so that one customer's payment
// for another's order stays the payer's.
type Ownership struct {
	// Subject is the table of people.
	Subject string
	Table   *Table
	// Direct links point to the subject table. Chained ones point to a table that leads there.
	Direct, Chained []Link
	// Parent says that other tables' rows belong to people by way of this one's.
	Parent bool
}

// Self reports whether the table is the subject table itself.
func (o Ownership) Self() bool { return o.Table.Name == o.Subject }

// Links returns the direct links, then the chained ones.
func (o Ownership) Links() []Link { return slices.Concat(o.Direct, o.Chained) }

// Subjects returns the names of the tables of people.
func (p *Plan) Subjects() []string {
	return slices.DeleteFunc(p.Names(), func(name string) bool { return !p.Table(name).Subject })
}

// Owned returns a table and every table that leads to it, each after those that it points to.
func (p *Plan) Owned(subject string) []Ownership {
	var owned []Ownership
	place := map[string]int{}
	var visit func(t *Table) bool
	visit = func(t *Table) bool {
		if i, seen := place[t.Name]; seen {
			return i >= 0
		}
		place[t.Name] = -1
		o := Ownership{Subject: subject, Table: t}
		for _, link := range t.Links {
			if o.Self() || link.Kind != BelongsTo || !visit(p.Table(link.Table)) {
				continue
			}
			owned[place[link.Table]].Parent = true
			if link.Table == subject {
				o.Direct = append(o.Direct, link)
			} else {
				o.Chained = append(o.Chained, link)
			}
		}
		if !o.Self() && len(o.Links()) == 0 {
			return false
		}
		place[t.Name] = len(owned)
		owned = append(owned, o)
		return true
	}
	for i := range p.Tables {
		visit(&p.Tables[i])
	}
	return owned
}

// Family returns the names of Owned(table).
func (p *Plan) Family(table string) []string {
	var names []string
	for _, o := range p.Owned(table) {
		names = append(names, o.Table.Name)
	}
	return names
}

// Keyholder returns whose key encrypts a table's values: the subject table, and
// the column that names the person. It reports false unless there is exactly one.
func (p *Plan) Keyholder(t *Table) (subject, column string, ok bool) {
	if t.Subject && len(t.Key) == 1 {
		return t.Name, t.Key[0], true
	}
	direct := slices.DeleteFunc(slices.Clone(t.Links), func(l Link) bool { return l.Kind != BelongsTo || !p.Table(l.Table).Subject })
	if len(direct) != 1 {
		return "", "", false
	}
	return direct[0].Table, direct[0].Column(), true
}
