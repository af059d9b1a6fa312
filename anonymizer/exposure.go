package anonymizer

import "github.com/lethe-cdc/lethe/schema"

// Exposes reports whether after may reveal more of a value than before did.
func Exposes(before, after schema.Rule) bool {
	return before != after && before.Name != schema.Passthrough && after.Name != schema.Drop
}
