package schema

// Upstream is a Debezium connector that someone else runs, and how it writes its records.
type Upstream struct {
	Connector string `json:"connector"`
	// Flattened says that ExtractNewRecordState has taken the envelopes apart, and
	// FieldPrefix starts the names of the fields that it adds.
	Flattened   bool   `json:"flattened,omitempty"`
	FieldPrefix string `json:"field_prefix,omitempty"`
}

// Origin is where that connector writes a table's changes.
type Origin struct {
	Topic string `json:"topic"`
	// Digest changes with any of the connector's settings that bear on the table.
	Digest string `json:"digest,omitempty"`
	// Widened names the columns that it adds to the row's key. Events that differ in one may
	// be in different partitions, with no order between them, so ClickHouse must sort by these too.
	Widened []string `json:"widened,omitempty"`
	// Ambiguous names the columns whose values cannot be read without their schema.
	Ambiguous []string `json:"ambiguous,omitempty"`
}

// OriginTopics returns the topics of the plan's Upstream.
func (p *Plan) OriginTopics() []string { return p.each(func(t Table) string { return t.Origin.Topic }) }

// Connector returns the name of the plan's Upstream, or nothing.
func (p *Plan) Connector() string {
	if p.Upstream == nil {
		return ""
	}
	return p.Upstream.Connector
}
