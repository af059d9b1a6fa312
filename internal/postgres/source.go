// Package postgres is a Postgres database as a pipeline's source: its catalog,
// its publication and its replication slots.
//
// It runs beside production. No statement here waits long for a lock, and none
// changes a row unless its name says so.
package postgres

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/names"
	"github.com/lethe-cdc/lethe/internal/pgdb"
	"github.com/lethe-cdc/lethe/schema"
)

// Source is the source database of one pipeline.
type Source struct {
	pool     *pgxpool.Pool
	pipeline names.Pipeline
	// Login is how Debezium connects to it.
	Login connectors.Login
}

// Open returns the source at a URL. It dials when first used.
func Open(sourceURL string, pipeline names.Pipeline) (*Source, error) {
	parsed, err := url.Parse(sourceURL)
	if err != nil || parsed.Scheme != "postgres" && parsed.Scheme != "postgresql" {
		return nil, fault.New("write it as postgres://user:password@host:5432/database, with special characters percent-encoded",
			"LETHE_SOURCE_URL is not a Postgres URL")
	}
	pool, err := pgdb.Open("LETHE_SOURCE_URL", sourceURL, 4)
	if err != nil {
		return nil, err
	}
	c := pool.Config().ConnConfig
	return &Source{pool: pool, pipeline: pipeline, Login: connectors.Login{
		Host: c.Host, Port: int(c.Port), Database: c.Database, User: c.User, Password: c.Password,
		SSLMode: parsed.Query().Get("sslmode"),
	}}, nil
}

// Close ends the connections.
func (s *Source) Close() { s.pool.Close() }

func query[T any](ctx context.Context, s *Source, operation string, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := s.pool.Query(ctx, sql, args...) // CollectRows reports the error.
	values, err := pgx.CollectRows(rows, scan)
	return values, failed(operation, err)
}

func failed(operation string, err error) error { return pgdb.Error(operation+" in the source", err) }

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

func quoteTable(name schema.TableName) string { return quote(name.Schema, name.Table) }

func quoteTables(plan *schema.Plan) []string {
	quoted := make([]string, len(plan.Tables))
	for i, t := range plan.Tables {
		quoted[i] = quoteTable(t.Source)
	}
	return quoted
}

// Check tests that the server can stream its changes to Lethe's role.
func (s *Source) Check(ctx context.Context) error {
	var (
		version      int
		walLevel     string
		standby, may bool
	)
	err := s.pool.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int, current_setting('wal_level'), pg_is_in_recovery(),
			rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'member'))
		FROM pg_roles WHERE rolname = current_user`).Scan(&version, &walLevel, &standby, &may)
	if err != nil {
		return pgdb.Error("reach the source", err)
	}
	var problems fault.List
	if version < 140000 {
		problems.Add("upgrade it to 14 or later", "the source is Postgres %d", version/10000)
	}
	if walLevel != "logical" {
		problems.Add("run `ALTER SYSTEM SET wal_level = logical` and restart Postgres", "the source's wal_level is %s", walLevel)
	}
	if standby {
		problems.Add("point LETHE_SOURCE_URL at the primary", "the source is a standby")
	}
	if !may {
		problems.Add("run `ALTER ROLE "+quote(s.Login.User)+" REPLICATION`", "the role %s may not replicate", s.Login.User)
	}
	return problems.Err()
}

// CheckTables tests that a snapshot would see every row of the plan's tables.
func (s *Source) CheckTables(ctx context.Context, plan *schema.Plan) error {
	type access struct {
		Table              string
		Readable, Filtered bool
	}
	tables, err := query(ctx, s, "read privileges", pgx.RowToStructByPos[access],
		`SELECT t, has_table_privilege(t, 'SELECT'), row_security_active(t) FROM unnest($1::text[]) t`, quoteTables(plan))
	if err != nil {
		return err
	}
	var problems fault.List
	role := quote(s.Login.User)
	for _, t := range tables {
		if !t.Readable {
			problems.Add("run `GRANT SELECT ON "+t.Table+" TO "+role+"`", "the role %s may not read %s", role, t.Table)
		}
		if t.Filtered {
			problems.Add("run `ALTER ROLE "+role+" BYPASSRLS`", "row-level security would hide rows of %s from a snapshot", t.Table)
		}
	}
	return problems.Err()
}

// Publish gives the plan's tables REPLICA IDENTITY FULL, so that a change
// carries its whole old row, and makes them the pipeline's publication. It
// returns how many statements that took: none, the second time.
func (s *Source) Publish(ctx context.Context, plan *schema.Plan) (int, error) {
	statements, err := s.PublishStatements(ctx, plan)
	if err != nil {
		return 0, err
	}
	for _, statement := range statements {
		if err := s.alter(ctx, statement); err != nil {
			return 0, err
		}
	}
	return len(statements), nil
}

// PublishStatements returns what Publish would run.
func (s *Source) PublishStatements(ctx context.Context, plan *schema.Plan) ([]string, error) {
	tables := quoteTables(plan)
	statements, err := query(ctx, s, "read replica identities", pgx.RowTo[string], `
		SELECT format('ALTER TABLE %I.%I REPLICA IDENTITY FULL', nspname, relname)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relreplident <> 'f' AND c.oid IN (
			SELECT t::regclass FROM unnest($1::text[]) t UNION SELECT (pg_partition_tree(t::regclass)).relid FROM unnest($1::text[]) t)
		ORDER BY 1`, tables)
	if err != nil {
		return nil, err
	}
	exact, err := query(ctx, s, "read the publication", pgx.RowTo[bool], `
		SELECT ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY 1)
			= ARRAY(SELECT t::regclass::oid FROM unnest($2::text[]) t ORDER BY 1)
		FROM pg_publication p WHERE pubname = $1`, s.pipeline.Publication(), tables)
	publication, list := quote(s.pipeline.Publication()), "TABLE ONLY "+strings.Join(tables, ", ONLY ")
	switch {
	case len(exact) == 0:
		statements = append(statements, "CREATE PUBLICATION "+publication+" FOR "+list+" WITH (publish_via_partition_root = true)")
	case !exact[0]:
		statements = append(statements, "ALTER PUBLICATION "+publication+" SET "+list)
	}
	return statements, err
}

// Unpublish drops the pipeline's publication. The tables keep their replica
// identity, on which other subscribers may rely.
func (s *Source) Unpublish(ctx context.Context) error {
	return s.alter(ctx, "DROP PUBLICATION IF EXISTS "+quote(s.pipeline.Publication()))
}

const lockNotAvailable, insufficientPrivilege = "55P03", "42501"

// alter runs one DDL statement. While DDL waits for a lock, every query of the
// application queues behind it, so it gives up at once and leaves the caller to retry.
func (s *Source) alter(ctx context.Context, statement string) error {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '200ms'; "+statement)
		return err
	})
	switch {
	case pgdb.Is(err, lockNotAvailable):
		return fmt.Errorf("an open transaction in the source holds a lock that `%s` needs", statement)
	case pgdb.Is(err, insufficientPrivilege):
		return fault.New("have the table's owner run it, then try again", "the role %s may not run `%s`", s.Login.User, statement)
	}
	return failed("run `"+statement+"`", err)
}
