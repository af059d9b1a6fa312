package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSinksAndFormatsThatCannotWorkAreNamed(t *testing.T) {
	for file, problem := range map[string]string{
		"sink: kafka":                 `LETHE_SINK is "kafka"; use one of native, kafka-engine, connect`,
		"format: AVRO":                `LETHE_FORMAT is "AVRO"; use one of json, avro`,
		"format: avro":                "LETHE_SCHEMA_REGISTRY_URL is not set",
		"format: avro\nsink: connect": "the connect sink does not read Avro",
		"clickhouse_schema_registry_url: http://user:hunter2@registry": "is not an HTTP address without a login",
	} {
		c, err := load(t, file, nil)
		require.NoError(t, err)
		require.ErrorContains(t, c.Validate(), problem)
		require.NotContains(t, c.Validate().Error(), "hunter2")
	}
}

// A plan from before there was a choice must equal one with the defaults.
func TestAPlanLeavesTheDefaultSinkAndFormatOut(t *testing.T) {
	c, err := load(t, "", nil)
	require.NoError(t, err)
	sink, format := c.Delivery()
	require.Empty(t, sink+format)
}
