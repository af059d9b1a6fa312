package connectors

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

// answering returns a client of a Connect that has one answer for everything.
func answering(t *testing.T, body string) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
	t.Cleanup(server.Close)
	base, err := url.Parse(server.URL)
	require.NoError(t, err)
	return &Client{base: base, http: server.Client()}
}

func TestCheckPluginWantsARecentDebezium(t *testing.T) {
	check := func(class, version string) error {
		return answering(t, `[{"class":"`+class+`","version":"`+version+`"}]`).CheckPlugin(t.Context(), postgresClass)
	}
	require.ErrorContains(t, check("org.example.Other", "9.0"), "lacks the plugin")
	require.ErrorContains(t, check(postgresClass, "3.6.1.Final"), "has Debezium 3.6.1.Final")
	require.NoError(t, check(postgresClass, "3.10.0.Final"))
}

func TestStatusWithholdsWhatATraceQuotes(t *testing.T) {
	status, err := answering(t, `{"connector":{"state":"RUNNING"},"tasks":[{"state":"FAILED","trace":
		"org.apache.kafka.connect.errors.ConnectException: bad value ann@example.com\n\tat x\nCaused by: java.time.DateTimeException: 1990-04-12"}]}`).Status(t.Context(), "c")
	require.NoError(t, err)
	require.Equal(t, Status{Name: "c", State: Failed, Failure: "ConnectException, caused by DateTimeException", tasks: 1}, status)
}
