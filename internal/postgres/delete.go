package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pgdb"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
)

// DeleteOwned deletes the rows of people, children first, in one transaction.
func (s *Source) DeleteOwned(ctx context.Context, owned []schema.Ownership, people []string) error {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		// The application must not queue behind this transaction while it waits for a row.
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '2s'"); err != nil {
			return err
		}
		if err := refuseCascades(ctx, tx, owned, people); err != nil {
			return err
		}
		batch := &pgx.Batch{}
		for i, o := range slices.Backward(owned) {
			batch.Queue(fmt.Sprintf("%sDELETE FROM %s t USING owned%d o WHERE %s", ownedRows(owned[:i+1]), quoteTable(o.Table.Source), i, sameKey("t", o.Table)), people)
		}
		return tx.SendBatch(ctx, batch).Close()
	})
	switch refusal, refused := errors.AsType[*pgconn.PgError](err); {
	case fault.Permanent(err):
		return err
	case pgdb.Is(err, foreignKeyViolation):
		return fault.New("delete or unlink those rows, and the request goes on by itself",
			"the source refuses the delete: table %s still points to the person's rows, through %s", refusal.TableName, refusal.ConstraintName)
	case refused && refusal.Severity == "ERROR":
		return fault.New("mend that, and the request goes on by itself", "%v", failed("delete a person's rows", err))
	}
	return failed("delete a person's rows", err)
}

// sameKey is SQL for whether the row under an alias is the one that o, a row of ownedRows, lists.
func sameKey(alias string, t *schema.Table) string {
	same := make([]string, len(t.Key))
	for k, name := range t.Key {
		same[k] = fmt.Sprintf("%s.%s = o.k%d", alias, quote(name), k)
	}
	return strings.Join(same, " AND ")
}

// refuseCascades fails if ON DELETE CASCADE would take along a row that the policy
// does not say is one of the people's.
func refuseCascades(ctx context.Context, tx pgx.Tx, owned []schema.Ownership, people []string) error {
	type cascade struct {
		Constraint, Table, Join string
		// These name Table, or the table that it is a partition of.
		RootSchema, RootTable string
	}
	for i, o := range owned {
		rows, _ := tx.Query(ctx, `
			SELECT conname, conrelid::regclass::text,
				(SELECT string_agg(format('c.%I = t.%I', a.attname, b.attname), ' AND ')
				FROM unnest(conkey, confkey) u(mine, theirs), pg_attribute a, pg_attribute b
				WHERE a.attrelid = conrelid AND a.attnum = mine AND b.attrelid = confrelid AND b.attnum = theirs),
				nspname, relname
			FROM pg_constraint JOIN pg_class r ON r.oid = coalesce(pg_partition_root(conrelid), conrelid) JOIN pg_namespace n ON n.oid = relnamespace
			WHERE contype = 'f' AND confdeltype = 'c' AND conparentid = 0 AND $1::text::regclass IN (confrelid, pg_partition_root(confrelid))`,
			quoteTable(o.Table.Source))
		cascades, err := pgx.CollectRows(rows, pgx.RowToStructByPos[cascade])
		if err != nil {
			return err
		}
		for _, c := range cascades {
			sql := fmt.Sprintf("SELECT FROM %s t JOIN owned%d o ON %s JOIN %s c ON %s", quoteTable(o.Table.Source), i, sameKey("t", o.Table), c.Table, c.Join)
			root := schema.TableName{Schema: c.RootSchema, Table: c.RootTable}
			if j := slices.IndexFunc(owned, func(o schema.Ownership) bool { return o.Table.Source == root }); j >= 0 {
				sql += fmt.Sprintf(" WHERE NOT EXISTS (SELECT FROM owned%d o WHERE %s)", j, sameKey("c", owned[j].Table))
			}
			var spills bool
			if err := tx.QueryRow(ctx, ownedRows(owned)+"SELECT EXISTS ("+sql+")", people).Scan(&spills); err != nil {
				return err
			}
			if spills {
				return fault.New("unlink those rows, or link their table in the policy if they are the person's, and the request goes on by itself",
					"the delete would cascade through %s to rows of %s that the policy does not say are the person's", c.Constraint, root)
			}
		}
	}
	return nil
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

// Parents returns the rows of people, given by their keys, that others may hang from.
func (s *Source) Parents(ctx context.Context, owned []schema.Ownership, people []string) ([]source.Parent, error) {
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
	return query(ctx, s, "list a person's rows", pgx.RowToStructByPos[source.Parent], ownedRows(owned)+strings.Join(selects, " UNION ALL "), people, names)
}
