package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lethe-cdc/lethe/schema"
)

// Identifiers reach these queries only as bound parameters.

// asText is SQL for a column's text as Debezium gives it, which a cast would not always be.
func asText(column string) string {
	return "CASE WHEN " + column + " IS NOT NULL THEN format('%s', " + column + ") END"
}

// among is SQL for whether a column is one of the texts in $1, in a form that can use its index.
func among(column string, kind schema.Kind) string {
	switch {
	case kind.Integer():
		return column + " = ANY($1::text[]::bigint[])"
	case kind == schema.UUID:
		return column + " = ANY($1::text[]::uuid[])"
	case kind == schema.Text:
		// The cast strips the padding of a char(n), which its text has.
		return "(" + column + "::text = ANY(ARRAY(SELECT unnest(ARRAY[v, rtrim(v)]) FROM unnest($1::text[]) v)) AND " + asText(column) + " = ANY($1::text[]))"
	}
	return asText(column) + " = ANY($1::text[])"
}

// Lookup asks for some fields of the rows whose Column has one of the Values.
type Lookup struct {
	Table  *schema.Table
	Column string
	Values []string
	// AnyCase ignores letter case, which takes a scan of the table.
	AnyCase bool
	Fields  []string
}

// Hit is a row that a Lookup found.
type Hit struct {
	// Value is the one of Values that it matched.
	Value  string
	Fields []*string
}

// Look runs a lookup.
func (s *Source) Look(ctx context.Context, l Lookup) ([]Hit, error) {
	fields := make([]string, len(l.Fields))
	for i, name := range l.Fields {
		fields[i] = asText("t." + quote(name))
	}
	column, kind := "t."+quote(l.Column), l.Table.Column(l.Column).Source.Kind
	sql := "SELECT %s, ARRAY[" + strings.ReplaceAll(strings.Join(fields, ", "), "%", "%%") + "] FROM %s"
	table := quoteTable(l.Table.Source) + " t"
	if l.AnyCase && kind == schema.Text {
		// In the C locale, lower() knows only ASCII.
		collations, err := query(ctx, s, "look for a collation", pgx.RowTo[string], `
			SELECT collname FROM pg_collation WHERE collname IN ('und-x-icu', 'pg_c_utf8', 'C.utf8')
				AND collencoding IN (-1, pg_char_to_encoding(getdatabaseencoding())) ORDER BY collname DESC`)
		if err != nil {
			return nil, err
		}
		collate := " COLLATE " + quote(append(collations, "default")[0])
		sql = fmt.Sprintf(sql, "v", table+" JOIN unnest($1::text[]) v ON lower("+asText(column)+collate+") = lower(v"+collate+")")
	} else {
		sql = fmt.Sprintf(sql, asText(column), table+" WHERE "+among(column, kind))
	}
	return query(ctx, s, "look up "+l.Table.Name+"."+l.Column, pgx.RowToStructByPos[Hit], sql, l.Values)
}

// Values visits the text of a column in every row that has one.
func (s *Source) Values(ctx context.Context, t *schema.Table, column string, visit func(text string)) error {
	// ForEachRow reports the error.
	rows, _ := s.pool.Query(ctx, "SELECT "+asText(quote(column))+" FROM "+quoteTable(t.Source)+" WHERE "+quote(column)+" IS NOT NULL")
	var text string
	_, err := pgx.ForEachRow(rows, []any{&text}, func() error { visit(text); return nil })
	return failed("read "+t.Name+"."+column, err)
}

// ownedRows is SQL that defines owned0, owned1 and so on: for each table, the
// keys (k0, k1...) of the rows of the people in $1, each with its person.
func ownedRows(owned []schema.Ownership) string {
	relation := map[string]string{}
	var definitions []string
	for i, o := range owned {
		t := o.Table
		relation[t.Name] = fmt.Sprint("owned", i)
		var keys, noDirect, selects []string
		for k, name := range t.Key {
			keys = append(keys, fmt.Sprintf("t.%s AS k%d", quote(name), k))
		}
		from := ", " + strings.Join(keys, ", ") + " FROM " + quoteTable(t.Source) + " t"
		naming := t.Key[:1]
		if !o.Self() {
			naming = nil
			for _, link := range o.Direct {
				naming = append(naming, link.Column())
			}
		}
		for _, name := range naming {
			column := "t." + quote(name)
			selects = append(selects, "SELECT "+asText(column)+" AS person"+from+" WHERE "+among(column, t.Column(name).Source.Kind))
			noDirect = append(noDirect, " AND "+column+" IS NULL")
		}
		for _, link := range o.Chained {
			selects = append(selects, "SELECT p.person"+from+" JOIN "+relation[link.Table]+" p ON p.k0 = t."+quote(link.Column())+strings.Join(noDirect, ""))
		}
		definitions = append(definitions, relation[t.Name]+" AS ("+strings.Join(selects, " UNION ")+")")
	}
	return "WITH " + strings.Join(definitions, ", ") + " "
}

// CountOwned counts the rows of people, given by their keys, by key and table.
func (s *Source) CountOwned(ctx context.Context, owned []schema.Ownership, people []string) (map[string]map[string]int64, error) {
	selects := make([]string, len(owned))
	for i := range owned {
		selects[i] = fmt.Sprintf("SELECT person, %d, count(*) FROM owned%[1]d GROUP BY person", i)
	}
	rows, err := query(ctx, s, "count a person's rows", pgx.RowToStructByPos[struct {
		Person string
		Table  int
		Rows   int64
	}], ownedRows(owned)+strings.Join(selects, " UNION ALL "), people)
	counts := map[string]map[string]int64{}
	for _, r := range rows {
		if counts[r.Person] == nil {
			counts[r.Person] = map[string]int64{}
		}
		counts[r.Person][owned[r.Table].Table.Name] = r.Rows
	}
	return counts, err
}

// Parent is a person's row that other rows may hang from.
type Parent struct {
	Person, Table, Key string
}

// Parents returns the rows of people, given by their keys, that others may hang from.
func (s *Source) Parents(ctx context.Context, owned []schema.Ownership, people []string) ([]Parent, error) {
	var selects, names []string
	for i, o := range owned {
		if o.Parent && !o.Self() {
			names = append(names, o.Table.Name)
			selects = append(selects, fmt.Sprintf("SELECT person, ($2::text[])[%d], %s FROM owned%d", len(names), asText("k0"), i))
		}
	}
	if len(selects) == 0 {
		return nil, nil
	}
	return query(ctx, s, "list a person's rows", pgx.RowToStructByPos[Parent], ownedRows(owned)+strings.Join(selects, " UNION ALL "), people, names)
}
