package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEachTokenHasItsOwnAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const busy, other = "0123456789abcdef", "fedcba9876543210"
		known, err := parseTokens("crm:" + busy + ",officer:" + other)
		require.NoError(t, err)
		served := map[string]int{}
		handler := known.require(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { served[caller(r.Context())]++ }))
		send := func(token string, count int) (last *httptest.ResponseRecorder) {
			for range count {
				request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/status", nil)
				request.Header.Set("Authorization", "Bearer "+token)
				last = httptest.NewRecorder()
				handler.ServeHTTP(last, request)
			}
			return last
		}

		refusal := send(busy, 2500)
		require.Equal(t, http.StatusTooManyRequests, refusal.Code)
		require.Equal(t, "1", refusal.Header().Get("Retry-After"))
		require.Equal(t, http.StatusUnauthorized, send("a-token-of-nobody", 2500).Code)
		send(other, 1)
		require.Equal(t, map[string]int{"api:crm": 2000, "api:officer": 1}, served)

		time.Sleep(time.Second)
		send(busy, 500)
		require.Equal(t, 2100, served["api:crm"])
	})
}
