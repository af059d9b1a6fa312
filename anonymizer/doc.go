// Package anonymizer turns Debezium's change events into clean records, which
// hold nothing that the policy masks.
//
// Read it in this order:
//
//   - policy.go parses the YAML policy, and rules.go defines its rules.
//   - resolve.go checks a policy against the source's catalog and makes a plan.
//   - event.go decodes an event, values.go its values, and masker.go writes the
//     clean records. None of them builds a map or keeps a value.
//   - lines.go applies the masker to JSON lines, and loop.go to Kafka.
//
// Everything here fails closed: a column that the plan does not know is
// withheld, and an event that cannot be read yields a reason and no record.
// No error or reason quotes an event.
package anonymizer
