package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pgdb"
	"github.com/lethe-cdc/lethe/schema"
)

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
