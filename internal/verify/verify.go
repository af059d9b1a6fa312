// Package verify compares ClickHouse with the masked source, value for value,
// in bounded memory and while both are changing.
//
// It reads the source in chunks and looks each up in ClickHouse. A row that
// differs is only a suspect, since its change may be on the way. It counts as a
// difference if it still differs after a barrier, and the source did not change
// it meanwhile.
package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lethe-cdc/lethe/anonymizer"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

const (
	maxSuspects = 10_000
	// rechecks is how often a row may change under the comparison before it is left unsettled.
	rechecks  = 3
	maxListed = 100
)

// Result is the outcome for one table. The keys of its differences are in the ledger.
type Result struct {
	Table string `json:"table"`
	// Rows counts the source's rows, apart from those of Forgotten people.
	Rows      int64 `json:"rows"`
	Forgotten int64 `json:"forgotten"`
	Differing int64 `json:"differing"`
	// Unsettled counts the rows that changed too often to be compared.
	Unsettled int64 `json:"unsettled"`
	// Unloaded counts the rows that a table without its snapshot lacks, or has from before its last change of plan.
	Unloaded int64 `json:"unloaded,omitempty"`
}

type verifier struct {
	*pipeline.Pipeline
	table  *schema.Table
	source source.RowReader
	masker *anonymizer.RowMasker
	// expected and stored read the kept fields of a record from each side.
	expected, stored *record.Reader
	// chunk is how many rows have been seen to fit in memory.
	chunk int
	// since is the version from which a table without its snapshot is whole. It is 0 for any other.
	since    uint64
	suspects []suspect
	result   Result
	listed   []ledger.Difference
}

// suspect is a row that differed, without its Event. strikes counts the barriers in a row that it has outlasted unchanged.
type suspect struct {
	source.Row
	strikes int
}

func suspectOf(row source.Row, strikes int) suspect {
	row.Event = nil
	return suspect{row, strikes}
}

// Table compares one table, and records the outcome in the ledger.
func Table(ctx context.Context, p *pipeline.Pipeline, name string) (Result, error) {
	plan, _, err := p.Ledger.Current(ctx)
	if err != nil {
		return Result{}, err
	}
	catalog, err := p.Source.Catalog(ctx)
	if err != nil {
		return Result{}, err
	}
	t := plan.Table(name)
	if drifts := t.Drift(catalog.Table(name)); len(drifts) > 0 {
		return Result{}, fault.New("see `lethe plan`, and run `lethe provision`", "table %s cannot be verified: in the source, %s", name, drifts[0])
	}
	fields := schema.ColumnNames(t.Kept())
	v := &verifier{
		Pipeline: p, table: t, source: p.Source.Rows(t, catalog.Table(name)), chunk: 1,
		expected: record.NewReader(fields), stored: record.NewReader(fields), result: Result{Table: name},
	}
	standing, err := p.Ledger.Snapshots(ctx)
	if err != nil {
		return Result{}, err
	}
	if s := standing[name]; s.Partial {
		v.since = schema.EpochStart(s.Epoch)
	}
	if v.masker, err = anonymizer.NewRowMasker(ctx, p.Ledger, plan, t); err != nil {
		return Result{}, err
	}
	if err := v.run(ctx); err != nil {
		return Result{}, err
	}
	return v.result, p.Ledger.RecordVerification(ctx, ledger.Verification{Table: name, Differing: v.result.Differing, Listed: v.listed})
}

// visibleWithin is how soon after its commit time a transaction is taken to be visible in the source.
const visibleWithin = 2 * time.Second

func (v *verifier) run(ctx context.Context) error {
	began, err := v.Source.Now(ctx)
	if err != nil {
		return err
	}
	if err := v.Warehouse.NewRoster(ctx); err != nil {
		return err
	}
	if err := v.scan(ctx); err != nil {
		return err
	}
	// A table that ignores truncates keeps rows that the source has lost.
	if !v.table.IgnoreTruncate {
		if err := v.findExtras(ctx, began.Add(-visibleWithin)); err != nil {
			return err
		}
	}
	return v.Warehouse.DropRoster(ctx)
}

// findExtras reports the rows that the scan did not see. One that was committed
// before the scan, and is unchanged after a barrier that follows it, was in the
// source throughout or not at all.
func (v *verifier) findExtras(ctx context.Context, before time.Time) error {
	var queries []warehouse.Query
	for _, condition := range v.Warehouse.Unenrolled(v.table, v.result.Rows+v.result.Forgotten) {
		queries = append(queries, warehouse.Query{
			Table: v.table, Fields: v.table.RecordKey(), Current: true,
			Where: fmt.Sprintf("%s AND toUnixTimestamp64Micro(%s) < %d", condition, schema.FieldSourceTS, before.UnixMicro()),
		})
	}
	// MySQL may stamp a row with the time of its statement, long before its commit. A second scan sees such a row.
	rescan := func(ctx context.Context) error {
		return v.walk(ctx, func([]source.Row, comparison) error { return nil })
	}
	// Each of these can take minutes, so it waits until there is a suspect.
	for _, acquit := range []func(context.Context) error{v.Barrier, rescan, v.Barrier} {
		var suspects int64
		for _, q := range queries {
			count, err := v.Warehouse.Count(ctx, q)
			if suspects += count; err != nil {
				return err
			}
		}
		if suspects == 0 {
			return nil
		}
		if err := acquit(ctx); err != nil {
			return err
		}
	}
	for _, q := range queries {
		err := v.Warehouse.Select(ctx, q, func(key []byte) error {
			v.report(ledger.Difference{Key: key, Kind: "extra"})
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) report(d ledger.Difference) {
	if v.result.Differing++; len(v.listed) < maxListed {
		if d.Key = bytes.Clone(d.Key); d.Key == nil {
			d.Key = []byte("null")
		}
		v.listed = append(v.listed, d)
	}
}

// walk compares and enrols all the source's rows, a chunk at a time.
func (v *verifier) walk(ctx context.Context, visit func([]source.Row, comparison) error) error {
	return source.Scan(ctx, v.source, func(rows []source.Row) error {
		progress.Note(ctx, "%s rows compared", humanize.Comma(v.result.Rows))
		c, err := v.compare(ctx, rows)
		if err != nil {
			return err
		}
		if err := v.Warehouse.Enrol(ctx, c.keys); err != nil {
			return err
		}
		v.chunk = max(v.chunk, len(rows))
		return visit(rows, c)
	})
}

func (v *verifier) scan(ctx context.Context) error {
	err := v.walk(ctx, func(rows []source.Row, c comparison) error {
		v.result.Rows, v.result.Forgotten = v.result.Rows+int64(len(rows))-c.forgotten, v.result.Forgotten+c.forgotten
		v.result.Unloaded += c.unloaded
		for i, row := range rows {
			if c.differences[i] != nil {
				v.suspects = append(v.suspects, suspectOf(row, 0))
			}
		}
		if len(v.suspects) < maxSuspects {
			return nil
		}
		return v.settle(ctx)
	})
	if err != nil {
		return err
	}
	return v.settle(ctx)
}

// settle decides the suspects.
func (v *verifier) settle(ctx context.Context) error {
	for range rechecks {
		if len(v.suspects) == 0 {
			return nil
		}
		if err := v.Barrier(ctx); err != nil {
			return err
		}
		waiting := v.suspects
		v.suspects = nil
		for chunk := range slices.Chunk(waiting, v.chunk) {
			if err := v.recheck(ctx, chunk); err != nil {
				return err
			}
		}
	}
	v.result.Unsettled, v.suspects = v.result.Unsettled+int64(len(v.suspects)), nil
	return nil
}

func identity(row source.Row) string { return strings.Join(row.Key, "\x00") + "\x00" + row.Version }

// recheck compares suspects again. One is guilty only if the source has had the
// same version of it from before the barrier until after ClickHouse was read. If its
// version can recur, it may have changed and changed back, so that must hold every time.
func (v *verifier) recheck(ctx context.Context, suspects []suspect) error {
	keys, sightings, strikes := make([][]string, len(suspects)), map[string]int{}, map[string]int{}
	for i, s := range suspects {
		keys[i], strikes[identity(s.Row)] = s.Key, s.strikes
		sightings[identity(s.Row)]++
	}
	rows, err := v.source.Get(ctx, keys)
	if err != nil {
		return err
	}
	c, err := v.compare(ctx, rows)
	if err != nil {
		return err
	}
	afterwards, err := v.source.Get(ctx, keys)
	for _, row := range afterwards {
		sightings[identity(row)]++
	}
	for i, row := range rows {
		switch id := identity(row); {
		case c.differences[i] == nil:
		case sightings[id] != 2:
			v.suspects = append(v.suspects, suspectOf(row, 0))
		case row.Recurs && strikes[id]+1 < rechecks:
			v.suspects = append(v.suspects, suspectOf(row, strikes[id]+1))
		default:
			v.report(*c.differences[i])
		}
	}
	return err
}

type comparison struct {
	// differences holds nil for each row that is right, or a forgotten person's.
	differences         []*ledger.Difference
	keys                *warehouse.Block
	forgotten, unloaded int64
}

func (v *verifier) compare(ctx context.Context, rows []source.Row) (c comparison, err error) {
	events := make([][]byte, len(rows))
	for i, row := range rows {
		events[i] = row.Event
	}
	masked, err := v.masker.Mask(ctx, events)
	if err != nil {
		return c, err
	}
	c.differences, c.keys = make([]*ledger.Difference, len(rows)), warehouse.NewBlock(v.table.Pick(v.table.RecordKey()))
	index := make(map[string]int, len(rows))
	for i, row := range masked {
		readable := row.Key != nil && c.keys.Append(row.Key, nil) == nil
		switch {
		case row.Forgotten:
			c.forgotten++
		case row.Record == nil || !readable:
			c.differences[i] = &ledger.Difference{Key: row.Key, Kind: "unreadable"}
		default:
			c.differences[i], index[string(row.Key)] = &ledger.Difference{Key: row.Key, Kind: "missing"}, i
		}
	}
	placer := record.NewPlacer(v.table)
	err = v.Warehouse.Select(ctx, warehouse.Query{
		Table: v.table, Fields: schema.ColumnNames(v.table.Kept()), Current: true,
		Where: fmt.Sprintf("%s AND %s >= %d", v.among(), schema.FieldVersion, v.since), Sets: map[string]*warehouse.Block{"_lethe_keys": c.keys},
	}, func(stored []byte) error {
		key, _, err := placer.Place(stored)
		i, wanted := index[string(key)]
		if err != nil || !wanted {
			return err
		}
		columns, err := v.differing(masked[i].Record, stored)
		if c.differences[i] = nil; len(columns) > 0 {
			c.differences[i] = &ledger.Difference{Key: key, Kind: "different", Columns: columns}
		}
		return err
	})
	for i, d := range c.differences {
		// A row that has never changed need not be there, and nothing tells it from one that was lost.
		if v.since > 0 && d != nil && d.Kind != "different" {
			c.differences[i] = nil
			c.unloaded++
		}
	}
	return c, err
}

// among is SQL for whether a row has one of a chunk's record keys. It leaves out
// the columns that may be NULL, which equals nothing.
func (v *verifier) among() string {
	var names, places []string
	for i, c := range v.table.Pick(v.table.RecordKey()) {
		if !c.Stored.Nullable {
			names, places = append(names, c.Name), append(places, fmt.Sprint("c", i))
		}
	}
	return "(" + schema.QuoteList(names) + ") IN (SELECT " + strings.Join(places, ", ") + " FROM _lethe_keys)"
}

// differing names the columns in which two records differ.
func (v *verifier) differing(expected, stored []byte) (columns []string, err error) {
	want, err := v.expected.Read(expected)
	if err != nil {
		return nil, err
	}
	got, err := v.stored.Read(stored)
	if err != nil || slices.EqualFunc(want, got, bytes.Equal) {
		return nil, err
	}
	for i, c := range v.table.Kept() {
		// ClickHouse stores a NULL array as an empty one.
		if nullArray := c.Stored.Array && record.Null(want[i]) && string(got[i]) == "[]"; !nullArray && !bytes.Equal(want[i], got[i]) {
			columns = append(columns, c.Name)
		}
	}
	return columns, nil
}
