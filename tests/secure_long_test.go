//go:build long

package tests

import (
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/internal/devstack"
)

func TestSecureLoginsThatFailNameTheRemedy(t *testing.T) {
	t.Parallel()
	r, secrets := newGuardedRig(t)
	const wrong = "not-the-password"
	require.NoError(t, devstack.WriteCertificates(r.dir))
	strangerCA := filepath.Join(r.dir, "ca.crt")
	source, err := url.Parse(r.env["LETHE_SOURCE_URL"])
	require.NoError(t, err)
	sourceWith := func(parameters ...string) string { return changeURL(t, source.String(), source.User, parameters...) }
	openKafka := stack.Env()["LETHE_KAFKA_BROKERS"]

	for _, c := range []struct{ args, want []string }{
		{[]string{"--kafka-sasl-mechanism=PLAIN"}, []string{admitted}},
		{[]string{"--kafka-sasl-mechanism=scram-sha-256", "--temporal-api-key", wrong}, []string{"Temporal at", "refused the login; check TEMPORAL_API_KEY"}},
		{[]string{"--kafka-sasl-mechanism=PLAIN", "--kafka-password", wrong}, []string{"Kafka refused the login"}},
		{
			[]string{"--kafka-password", wrong, "--source-password", wrong, "--connect-password", wrong, "--clickhouse-password", wrong},
			[]string{"Kafka refused the login; check LETHE_KAFKA_USER", "password authentication failed", "Kafka Connect refused the login", "ClickHouse refused the login"},
		},
		{
			[]string{"--kafka-tls-ca", strangerCA, "--source-url", sourceWith("sslrootcert", strangerCA), "--connect-tls-ca", strangerCA, "--clickhouse-tls-ca", strangerCA},
			[]string{"does not trust", "named by LETHE_KAFKA_TLS_CA", "named by sslrootcert", "named by LETHE_CONNECT_TLS_CA", "named by LETHE_CLICKHOUSE_TLS_CA"},
		},
		{
			[]string{"--kafka-tls-cert=", "--kafka-tls-key=", "--source-url", sourceWith("sslmode", "disable")},
			[]string{"check LETHE_KAFKA_TLS_CERT", "against pg_hba.conf"},
		},
		{[]string{"--temporal-tls-server-ca-cert-path", strangerCA}, []string{"unknown authority", "TEMPORAL_TLS settings"}},
		{[]string{"--temporal-tls-server-name", "other.invalid"}, []string{"not other.invalid"}},
		{[]string{"--kafka-brokers", openKafka, "--kafka-tls=false", "--kafka-tls-ca=", "--kafka-tls-cert=", "--kafka-tls-key="}, []string{"takes no SASL"}},
		{[]string{"--kafka-sasl-mechanism=", "--kafka-user=", "--kafka-password="}, []string{"LETHE_KAFKA_SASL_MECHANISM must suit this port"}},
		{[]string{"--source-url", sourceWith("sslrootcert", "absent.crt")}, []string{"LETHE_SOURCE_URL names a file that cannot be read"}},
		{[]string{"--source-url", sourceWith("sslmode", "verify")}, []string{"LETHE_SOURCE_URL has a parameter that is not valid"}},
		{[]string{"--connect-source-password-ref="}, []string{"would take part of the source's password for a reference"}},
	} {
		said := r.refuses(append([]string{"provision"}, c.args...)...)
		for _, want := range c.want {
			require.Contains(t, said, want, c.args)
		}
		require.Empty(t, found(said, append(secrets, wrong)), c.args)
	}
}
