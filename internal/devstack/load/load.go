// Package load fills the Brew sample database with invented data, and keeps it
// changing.
package load

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

func connect(ctx context.Context, sourceURL string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(ctx, sourceURL)
	if err != nil {
		return nil, fmt.Errorf("%w; if Postgres is down, run `lethe-dev up`", err)
	}
	return conn, nil
}
