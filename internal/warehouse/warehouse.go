// Package warehouse is a pipeline's database in ClickHouse: its tables, the
// blocks that fill them, and the queries that read them back.
//
// Values travel in native blocks and never in SQL text, which ClickHouse keeps
// in its query log.
package warehouse

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	chproto "github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/names"
	"github.com/lethe-cdc/lethe/schema"
)

// Warehouse is the ClickHouse database of one pipeline.
type Warehouse struct {
	conn     driver.Conn
	database string
}

// Open returns a pipeline's database on the server at a URL. It dials when first used.
func Open(address string, pipeline names.Pipeline) (*Warehouse, error) {
	invalid := fault.New("write it as clickhouse://user:password@host:9000, with the native port and special characters percent-encoded",
		"LETHE_CLICKHOUSE_URL is not the address of ClickHouse's native protocol")
	options, err := clickhouse.ParseDSN(address)
	if err != nil || options.Protocol != clickhouse.Native {
		return nil, invalid // The driver's own message may repeat the URL.
	}
	parsed, _ := url.Parse(address) // ParseDSN has parsed it.
	if !parsed.Query().Has("compress") {
		options.Compression = &clickhouse.Compression{Method: clickhouse.CompressionLZ4}
	}
	if options.DialTimeout == 0 {
		options.DialTimeout = 5 * time.Second
	}
	options.MaxOpenConns = max(options.MaxOpenConns, 64)
	// An insert must be in the table when it is acknowledged, and must not be
	// dropped for resembling an earlier one.
	options.Settings["async_insert"] = 0
	options.Settings["insert_deduplicate"] = 0
	conn, err := clickhouse.Open(options)
	if err != nil {
		return nil, invalid
	}
	return &Warehouse{conn: conn, database: string(pipeline)}, nil
}

// Close ends the connections.
func (w *Warehouse) Close() { _ = w.conn.Close() }

// The codes of the errors that name objects only, and that a person must mend.
const (
	codeReadOnly       = 164
	codeAccessDenied   = 497
	codeAuthentication = 516
)

// failed names the operation that err ended. ClickHouse's messages quote the
// rows that they are about, so most are replaced by their code.
func failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	switch {
	case !ok:
		return fmt.Errorf("%s in ClickHouse: %w", operation, err)
	case exception.Code == codeAuthentication:
		return fault.New("check the user and password in LETHE_CLICKHOUSE_URL", "%s: ClickHouse refused the login", operation)
	case exception.Code == codeAccessDenied || exception.Code == codeReadOnly:
		return fault.New("grant that to Lethe's user", "%s in ClickHouse: %s", operation, exception.Message)
	}
	return fmt.Errorf("%s in ClickHouse: %w (the message is in its log, since it may quote a value)", operation, chproto.Error(exception.Code))
}

func (w *Warehouse) exec(ctx context.Context, operation, sql string) error {
	return failed(operation, w.conn.Exec(ctx, sql))
}

func (w *Warehouse) quote(table string) string { return schema.Quote(w.database, table) }

// Check tests that the server answers and is recent enough.
func (w *Warehouse) Check(ctx context.Context) error {
	var major uint32
	if err := w.conn.QueryRow(ctx, `SELECT toUInt32(splitByChar('.', version())[1])`).Scan(&major); err != nil {
		return failed("log in", err)
	}
	if major < 24 {
		return fault.New("upgrade it to 24 or later", "ClickHouse is version %d", major)
	}
	return nil
}

// Layout is a table or view as ClickHouse describes it.
type Layout struct {
	// Types holds each column's type.
	Types map[string]string
	// Key holds the columns of the sorting key, in the table's order.
	Key []string
}

// Layouts returns the database's tables and views by name.
func (w *Warehouse) Layouts(ctx context.Context) (map[string]*Layout, error) {
	var columns []struct {
		Table string `ch:"table"`
		Name  string `ch:"name"`
		Type  string `ch:"type"`
		InKey uint8  `ch:"is_in_sorting_key"`
	}
	err := w.conn.Select(ctx, &columns, `SELECT table, name, type, is_in_sorting_key FROM system.columns WHERE database = ? ORDER BY position`, w.database)
	layouts := map[string]*Layout{}
	for _, c := range columns {
		if layouts[c.Table] == nil {
			layouts[c.Table] = &Layout{Types: map[string]string{}}
		}
		layout := layouts[c.Table]
		layout.Types[c.Name] = c.Type
		if c.InKey == 1 {
			layout.Key = append(layout.Key, c.Name)
		}
	}
	return layouts, failed("list tables", err)
}

// Has reports whether the layout has exactly these columns and types.
func (l *Layout) Has(columns []schema.Column) bool {
	return l != nil && len(l.Types) == len(columns) &&
		!slices.ContainsFunc(columns, func(c schema.Column) bool { return l.Types[c.Name] != c.Stored.ClickHouse() })
}

// Fits reports whether the layout is the one that t needs.
func (l *Layout) Fits(t *schema.Table) bool {
	return l.Has(t.Fields()) && slices.Equal(slices.Sorted(slices.Values(l.Key)), slices.Sorted(slices.Values(t.Key)))
}

// CreateTables creates what is missing of the plan's database, tables and views.
func (w *Warehouse) CreateTables(ctx context.Context, plan *schema.Plan) error {
	layouts, err := w.Layouts(ctx)
	if err != nil {
		return err
	}
	if len(layouts) == 0 {
		if err := w.exec(ctx, "create the database", "CREATE DATABASE IF NOT EXISTS "+schema.Quote(w.database)); err != nil {
			return err
		}
	}
	for _, t := range plan.Tables {
		if layouts[t.Target] == nil {
			if err := w.exec(ctx, "create table "+t.Target, t.CreateTable(w.database)); err != nil {
				return err
			}
		}
		if !layouts[t.View()].Has(t.Kept()) {
			if err := w.exec(ctx, "create view "+t.View(), t.CreateView(w.database)); err != nil {
				return err
			}
		}
	}
	return nil
}

// DropTables drops the tables and their views, with their files, and the
// database too if that leaves it empty.
func (w *Warehouse) DropTables(ctx context.Context, tables []schema.Table) error {
	for _, t := range tables {
		for _, name := range []string{t.View(), t.Target} {
			if err := w.exec(ctx, "drop "+name, "DROP TABLE IF EXISTS "+w.quote(name)+" SYNC"); err != nil {
				return err
			}
		}
	}
	layouts, err := w.Layouts(ctx)
	if err != nil || len(layouts) > 0 || len(tables) == 0 {
		return err
	}
	return w.exec(ctx, "drop the database", "DROP DATABASE IF EXISTS "+schema.Quote(w.database)+" SYNC")
}

// HighestEpoch returns the highest epoch of any row in the plan's tables.
func (w *Warehouse) HighestEpoch(ctx context.Context, plan *schema.Plan) (int, error) {
	var highest uint64
	for _, t := range plan.Tables {
		var version uint64
		if err := w.conn.QueryRow(ctx, "SELECT max("+schema.FieldVersion+") FROM "+w.quote(t.Target)).Scan(&version); err != nil {
			return 0, failed("read the versions of "+t.Target, err)
		}
		highest = max(highest, version)
	}
	return schema.EpochOf(highest), nil
}
