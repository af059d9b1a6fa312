package schema

// Rule is a masking rule, as the policy names it.
type Rule struct {
	Name string `json:"name"`
}

// The rules that other packages must tell from the rest.
const (
	Passthrough = "passthrough"
	Drop        = "drop"
	Encrypt     = "encrypt"
)
