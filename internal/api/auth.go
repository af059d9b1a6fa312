package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"regexp"
	"strings"

	"github.com/lethe-cdc/lethe/internal/fault"
)

const minTokenLength = 16

var tokenName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,40}$`)

// tokens maps the hash of each bearer token to its name.
type tokens map[[sha256.Size]byte]string

// parseTokens reads LETHE_API_TOKEN. An error gives a token's place and never its text.
func parseTokens(setting string) (tokens, error) {
	parsed := tokens{}
	if setting == "" {
		return parsed, nil
	}
	for i, entry := range strings.Split(setting, ",") {
		name, token, named := strings.Cut(strings.TrimSpace(entry), ":")
		if !named {
			name, token = "default", name
		}
		sum := sha256.Sum256([]byte(token))
		if _, repeated := parsed[sum]; repeated || !tokenName.MatchString(name) || len(token) < minTokenLength || strings.ContainsAny(token, ": ") {
			return nil, fault.New("write it as TOKEN or name:TOKEN,name:TOKEN, each a different one from `openssl rand -hex 24`",
				"entry %d of LETHE_API_TOKEN is not a name and a token of at least %d characters", i+1, minTokenLength)
		}
		parsed[sum] = name
	}
	return parsed, nil
}

type callerKey struct{}

// caller returns who made the request, as the ledger records it.
func caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return "api:" + name
}

// require lets only requests with a known token through.
func (t tokens) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		given := sha256.Sum256([]byte(token))
		for known, name := range t {
			if subtle.ConstantTimeCompare(given[:], known[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
				// An export must not stay in a cache.
				w.Header().Set("Cache-Control", "no-store")
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, name)))
				return
			}
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		writeProblem(w, http.StatusUnauthorized, "send one of the worker's LETHE_API_TOKEN tokens as `Authorization: Bearer TOKEN`")
	})
}
