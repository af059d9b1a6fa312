package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pgdb"
	"github.com/lethe-cdc/lethe/schema"
)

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

// Uncaptured returns the plan's tables whose changes the source does not stream
// whole: they are not in the publication, or lack REPLICA IDENTITY FULL.
func (s *Source) Uncaptured(ctx context.Context, plan *schema.Plan) ([]string, error) {
	return query(ctx, s, "read the publication", pgx.RowTo[string], `
		SELECT name FROM unnest($2::text[], $3::text[]) t(name, quoted), to_regclass(quoted) id
		WHERE id IS NOT NULL AND (
			NOT EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1 AND prrelid = id)
			OR EXISTS (SELECT FROM pg_class WHERE relreplident <> 'f' AND oid IN (SELECT id UNION SELECT relid FROM pg_partition_tree(id))))`,
		s.pipeline.Publication(), plan.Names(), quoteTables(plan))
}
