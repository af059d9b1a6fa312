package mysql

import (
	"context"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/schema"
)

// WholeRowStatements returns none: Debezium does not start unless the binary log has whole rows.
func (s *Source) WholeRowStatements(context.Context, []schema.Table) ([]string, error) {
	return nil, nil
}

// Unstreamed returns none, since every connector reads the one log.
func (s *Source) Unstreamed(context.Context, connectors.Config, *schema.Plan) ([]string, error) {
	return nil, nil
}
