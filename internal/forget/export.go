package forget

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/keys"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// Export is all that ClickHouse holds on one person.
type Export struct {
	Pipeline   string    `json:"pipeline"`
	Table      string    `json:"table"`
	ExportedAt time.Time `json:"exported_at"`
	// Forgotten says that the person is on the denylist.
	Forgotten bool            `json:"forgotten"`
	Tables    []ExportedTable `json:"tables"`
}

// ExportedTable is one table's part of an export.
type ExportedTable struct {
	Name string `json:"name"`
	// Rules names the rule of each of the source's columns.
	Rules map[string]string `json:"rules"`
	// Rows are the person's rows as they are now, with encrypted fields opened.
	Rows []json.RawMessage `json:"rows"`
	// Earlier are the older versions and delete markers that merges have yet to remove.
	Earlier []json.RawMessage `json:"earlier"`
}

// ErrNobody and ErrSeveral say that an identifier does not name exactly one person.
var (
	ErrNobody  = fault.New("check it, and the column that it is from", "the identifier matches nobody")
	ErrSeveral = fault.New("name the person by their key", "the identifier does not single out one person")
)

func (s *Service) matchOne(ctx context.Context, id ledger.Identifier) (Match, error) {
	matches, err := s.Match(ctx, []ledger.Identifier{id})
	switch {
	case err != nil:
		return Match{}, err
	case len(matches[0].People) == 0:
		return Match{}, ErrNobody
	case matches[0].NeedsConfirming():
		return Match{}, ErrSeveral
	}
	return matches[0], nil
}

// Export returns what Lethe holds on the person whom a checked identifier names.
// The ledger records that before anything is read.
func (s *Service) Export(ctx context.Context, id ledger.Identifier, actor string) (*Export, error) {
	m, err := s.matchOne(ctx, id)
	if err != nil {
		return nil, err
	}
	person := s.token(id.Table, m.People[0])
	if err := s.Ledger.Audit(ctx, ledger.Event{Action: "export", Actor: actor, Table: id.Table}, person); err != nil {
		return nil, err
	}
	held, err := s.find(ctx, id.Table, s.seedsOf(id.Table, m.People))
	if err != nil {
		return nil, err
	}
	export := &Export{Pipeline: s.plan.Pipeline, Table: id.Table, ExportedAt: stamp(time.Now()), Forgotten: len(m.Listed) > 0}
	for _, t := range held.tables {
		table, err := s.exportTable(ctx, t)
		if err != nil {
			return nil, err
		}
		export.Tables = append(export.Tables, table)
	}
	return export, nil
}

func (s *Service) exportTable(ctx context.Context, held tableHoldings) (ExportedTable, error) {
	t := held.Table
	table := ExportedTable{Name: t.Name, Rules: map[string]string{}, Rows: []json.RawMessage{}, Earlier: []json.RawMessage{}}
	for _, c := range t.Columns {
		table.Rules[schema.StoredName(c.Name)] = c.Rule.String()
	}
	key, fields := schema.QuoteList(t.Key), schema.ColumnNames(t.Fields())
	theirs := "(" + key + ", " + schema.FieldVersion + ") IN _lethe_theirs"
	q := warehouse.Query{Table: t, Fields: fields, Where: theirs, Sets: map[string]*warehouse.Block{"_lethe_theirs": held.theirs}, Tail: "ORDER BY " + key + ", " + schema.FieldVersion}
	seen, reader := map[string]bool{}, record.NewReader(fields)
	for _, into := range []*[]json.RawMessage{&table.Rows, &table.Earlier} {
		q.Current = into == &table.Rows
		err := s.Warehouse.Select(ctx, q, func(row []byte) error {
			if seen[string(row)] {
				return nil
			}
			seen[string(row)] = true
			values, err := reader.Read(row)
			if err == nil {
				err = s.open(ctx, t, values)
			}
			if err == nil {
				*into = append(*into, record.Object(fields, values))
			}
			return err
		})
		if err != nil {
			return table, err
		}
	}
	return table, nil
}

// open replaces the encrypted ones among the values of t's fields. One whose key
// is destroyed stays as it is stored.
func (s *Service) open(ctx context.Context, t *schema.Table, values [][]byte) error {
	columns := t.Kept()
	subject, holder, _ := s.plan.Keyholder(t)
	at := slices.IndexFunc(columns, func(c schema.Column) bool { return c.Name == holder })
	if !slices.ContainsFunc(columns, encrypted) || record.Null(values[at]) {
		return nil
	}
	var scratch []byte
	person := s.hasher.Token(subject, subject, string(record.Text(&scratch, values[at])))
	found, err := s.Ledger.SubjectKeys(ctx, []denylist.Token{person})
	if err != nil || found[person] == nil {
		return err
	}
	for i, c := range columns {
		if !encrypted(c) {
			continue
		}
		opened := func(raw []byte) []byte {
			if record.Null(raw) {
				return raw
			}
			text, err := found[person].Decrypt(keys.Place(t.Name, c.Name), record.Text(&scratch, raw))
			if err != nil {
				return raw
			}
			return record.AppendValue(nil, c.Source.Kind, text)
		}
		if !c.Source.Array {
			values[i] = opened(values[i])
			continue
		}
		elements := []json.RawMessage{}
		record.Elements(values[i], func(raw []byte) bool { elements = append(elements, opened(raw)); return true })
		if values[i], err = json.Marshal(elements); err != nil {
			return errors.New("an array of " + t.Name + "." + c.Name + " does not open to JSON")
		}
	}
	return nil
}

func encrypted(c schema.Column) bool { return c.Rule.Name == schema.Encrypt }
