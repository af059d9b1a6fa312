// Package brew is Lethe's sample: the database of a chain of coffee shops, and
// a policy that masks it.
package brew

import _ "embed"

// Schema is the Postgres DDL of the six tables. It can be run twice.
//
//go:embed schema.sql
var Schema string

// Policy is the anonymize.yaml for [Schema].
//
//go:embed anonymize.yaml
var Policy []byte
