package anonymizer

import (
	"slices"
	"strings"

	"github.com/lethe-cdc/lethe/internal/suggest"
	"github.com/lethe-cdc/lethe/schema"
)

// resolveLinks checks and adds what the policy says of whose rows are whose.
// tables holds the policy of each of the plan's tables.
func (r *resolver) resolveLinks(plan *schema.Plan, tables []*tablePolicy) {
	before := len(r.problems)
	for i, t := range tables {
		table := &plan.Tables[i]
		r.resolveSubject(t, table)
		for _, name := range t.partitionBy {
			if c := r.column(table, name); c != nil && (!visible(c) || c.Source.Array) {
				r.add(name.line, "choose another column", "%s.%s is dropped, encrypted, always NULL or an array, so it cannot partition the topic", table.Name, c.Name)
			}
			table.PartitionBy = append(table.PartitionBy, name.text)
		}
		for _, link := range t.links {
			r.resolveLink(plan, table, link)
		}
		slices.SortFunc(table.Links, func(a, b schema.Link) int { return strings.Compare(a.Column(), b.Column()) })
	}
	for i, t := range tables {
		if cycle := cycleFrom(plan, []string{plan.Tables[i].Name}); cycle != nil {
			r.add(t.links[0].column.line, "remove one of these links", "belongs_to goes in a circle: %s", strings.Join(cycle, " -> "))
			return
		}
	}
	if len(r.problems) > before {
		return
	}
	var owned []string
	for _, subject := range plan.Subjects() {
		owned = append(owned, plan.Family(subject)...)
	}
	for i, t := range tables {
		table := &plan.Tables[i]
		for _, link := range t.links {
			if parent := linked(plan, link); !slices.Contains(owned, parent.Name) {
				r.add(link.table.line, "give "+parent.Name+" `subject: true`, or a belongs_to of its own",
					"%s belongs to %s, which leads to no table of people", table.Name, parent.Name)
			}
		}
		r.resolveEncryption(plan, t, table)
	}
}

// visible reports whether a column's values can be compared after masking.
func visible(c *schema.Column) bool {
	return !c.Dropped() && !blank(c.Rule) && !rules[c.Rule.Name].keyed
}

func (r *resolver) resolveSubject(t *tablePolicy, table *schema.Table) {
	table.Subject, table.ForgetOnDelete, table.ForgetWhen = t.subject, t.forgetOnDelete, t.forgetWhen.text
	if t.subject {
		r.identifiable(table, t.name.line)
	} else if t.forgetOnDelete || t.forgetWhen.text != "" {
		r.add(t.name.line, "add `subject: true`, or remove them", "forget_on_delete and forget_when are for a table of people, and %s is not one", table.Name)
	}
	if t.forgetWhen.text == "" {
		return
	}
	switch c := r.column(table, t.forgetWhen); {
	case c == nil:
	case c.Dropped():
		r.add(t.forgetWhen.line, "give it another rule", "%s.%s is dropped, so Lethe would never see it set", table.Name, c.Name)
	case c.Source.Array || !slices.Contains([]schema.Kind{schema.Bool, schema.Date, schema.Timestamp, schema.TimestampTZ}, c.Source.Kind):
		r.add(t.forgetWhen.line, "name a boolean, a date or a timestamp", "%s.%s has a type in which a value such as 0 may mean not set", table.Name, c.Name)
	case !c.Source.Nullable && c.Source.Kind != schema.Bool:
		r.add(t.forgetWhen.line, "name a boolean column, or one that is NULL until the person leaves",
			"%s.%s is never NULL, so everyone would be forgotten", table.Name, c.Name)
	}
}

// family groups the kinds whose values can name the same row.
func family(t schema.Type) string {
	switch {
	case t.Array:
	case t.Kind.Integer():
		return "a whole number"
	case t.Kind == schema.Text:
		return "text"
	case t.Kind == schema.UUID:
		return "a UUID"
	}
	return ""
}

// identifiable reports whether a request or a link can name one of the table's rows.
func (r *resolver) identifiable(table *schema.Table, line int) bool {
	ok := len(table.Key) == 1 && table.Column(table.Key[0]) != nil && family(table.Column(table.Key[0]).Source) != ""
	if !ok {
		r.add(line, "use a table that has such a key", "the key of %s is not one column of whole numbers, text or UUIDs, so nothing can name its rows", table.Name)
	}
	return ok
}

func linked(plan *schema.Plan, link linkPolicy) *schema.Table {
	return plan.Table(strings.TrimPrefix(link.table.text, schema.DefaultSchema+"."))
}

func (r *resolver) resolveLink(plan *schema.Plan, table *schema.Table, link linkPolicy) {
	column, parent := r.column(table, link.column), linked(plan, link)
	if parent == nil {
		r.add(link.table.line, suggest.For(link.table.text, plan.Names()), "%s belongs to %q, which is not a table of the policy", table.Name, link.table.text)
	}
	if column == nil || parent == nil || !r.identifiable(parent, link.table.line) {
		return
	}
	key := parent.Column(parent.Key[0])
	switch {
	case family(column.Source) != family(key.Source):
		r.add(link.column.line, "name the column that holds that key", "%s.%s cannot point to %s.%s, which is %s",
			table.Name, column.Name, parent.Name, key.Name, family(key.Source))
	case column.Rule != key.Rule:
		r.add(link.column.line, "give both the same rule", "the masks would break the link: %s.%s has the rule %s, and %s.%s has %s",
			table.Name, column.Name, column.Rule, parent.Name, key.Name, key.Rule)
	default:
		table.Links = append(table.Links, schema.Link{Kind: link.kind, Columns: []string{column.Name}, Table: parent.Name})
	}
}

// cycleFrom extends a path of tables until it returns to its first, or returns nil.
func cycleFrom(plan *schema.Plan, path []string) []string {
	for _, link := range plan.Table(path[len(path)-1]).Links {
		longer := append(slices.Clone(path), link.Table)
		if link.Table == path[0] {
			return longer
		}
		if !slices.Contains(path, link.Table) {
			if cycle := cycleFrom(plan, longer); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}

func (r *resolver) resolveEncryption(plan *schema.Plan, t *tablePolicy, table *schema.Table) {
	_, holder, ok := plan.Keyholder(table)
	for _, f := range t.fields {
		switch c := table.Column(f.column.text); {
		case c == nil || !rules[f.rule.Name].keyed:
		case !ok:
			r.add(f.column.line, "use another rule", "%s needs one person's key, and %s is neither a table of people nor has exactly one direct link to one", f.rule, table.Name)
		case table.Column(holder).Source.Nullable:
			// A row that is nobody's has no key, so its value is withheld.
			c.Stored.Nullable = true
		}
	}
}
