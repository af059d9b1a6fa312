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
	// A chunk grows to maxChunkRows while it stays under chunkBytes.
	maxChunkRows = 10_000
	chunkBytes   = 8 << 20
	maxSuspects  = 10_000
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
}

type verifier struct {
	*pipeline.Pipeline
	table  *schema.Table
	source source.RowReader
	masker *anonymizer.RowMasker
	// expected and stored read the kept fields of a record from each side.
	expected, stored *record.Reader
	chunk            int
	suspects         []source.Row
	result           Result
	listed           []ledger.Difference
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
		Pipeline: p, table: t, source: p.Source.Rows(t, catalog.Table(name)), chunk: 32,
		expected: record.NewReader(fields), stored: record.NewReader(fields), result: Result{Table: name},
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
	for _, condition := range v.Warehouse.Unenrolled(v.table, v.result.Rows+v.result.Forgotten) {
		q := warehouse.Query{
			Table: v.table, Fields: v.table.RecordKey(), Current: true,
			Where: fmt.Sprintf("%s AND toUnixTimestamp64Micro(%s) < %d", condition, schema.FieldSourceTS, before.UnixMicro()),
		}
		// A barrier can take a minute, so it waits until there is a suspect.
		suspects, err := v.Warehouse.Count(ctx, q)
		if err == nil && suspects > 0 {
			if err = v.Barrier(ctx); err == nil {
				err = v.Warehouse.Select(ctx, q, func(key []byte) error {
					v.report(ledger.Difference{Key: key, Kind: "extra"})
					return nil
				})
			}
		}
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

func (v *verifier) scan(ctx context.Context) error {
	var after []string
	for {
		progress.Note(ctx, "%s rows compared", humanize.Comma(v.result.Rows))
		rows, err := v.source.After(ctx, after, v.chunk)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return v.settle(ctx)
		}
		c, err := v.compare(ctx, rows)
		if err != nil {
			return err
		}
		if err := v.Warehouse.Enrol(ctx, c.keys); err != nil {
			return err
		}
		v.result.Rows, v.result.Forgotten = v.result.Rows+int64(len(rows))-c.forgotten, v.result.Forgotten+c.forgotten
		size := 0
		for i, row := range rows {
			if size += len(row.Event); c.differences[i] != nil {
				v.suspects = append(v.suspects, source.Row{Key: row.Key, Version: row.Version})
			}
		}
		after, v.chunk = rows[len(rows)-1].Key, max(1, min(maxChunkRows, 8*v.chunk, len(rows)*chunkBytes/size))
		if len(v.suspects) >= maxSuspects {
			if err := v.settle(ctx); err != nil {
				return err
			}
		}
	}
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
// same version of it from before the barrier until after ClickHouse was read.
func (v *verifier) recheck(ctx context.Context, suspects []source.Row) error {
	keys, sightings := make([][]string, len(suspects)), map[string]int{}
	for i, s := range suspects {
		keys[i] = s.Key
		sightings[identity(s)]++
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
		switch {
		case c.differences[i] == nil:
		case sightings[identity(row)] == 2:
			v.report(*c.differences[i])
		default:
			v.suspects = append(v.suspects, source.Row{Key: row.Key, Version: row.Version})
		}
	}
	return err
}

type comparison struct {
	// differences holds nil for each row that is right, or a forgotten person's.
	differences []*ledger.Difference
	keys        *warehouse.Block
	forgotten   int64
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
	return c, v.Warehouse.Select(ctx, warehouse.Query{
		Table: v.table, Fields: schema.ColumnNames(v.table.Kept()), Current: true,
		Where: v.among(), Sets: map[string]*warehouse.Block{"_lethe_keys": c.keys},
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
