// Package anonymizer turns Debezium's change events into clean records, which
// hold nothing that the policy masks.
//
// Read it in this order:
//
//   - policy.go parses the YAML policy, and rules.go defines its rules.
//   - resolve.go, links.go and fates.go check a policy against the source's catalog and make a plan.
//   - event.go decodes an event and values.go its values. masker.go decides which
//     records it yields, and emit.go writes them. shortcuts.go speeds the usual values
//     on. None builds a map or keeps a value.
//   - screen.go decides what forgetting means for an event, by the list in guard.go, and
//     encrypt.go finds keys.
//   - lines.go applies the masker to JSON lines, and loop.go to Kafka, in the lanes of lane.go.
//
// Everything here fails closed: a column that the plan does not know is
// withheld, and an event that cannot be read yields a reason and no record.
// No error or reason quotes an event.
package anonymizer
