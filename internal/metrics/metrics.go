// Package metrics holds the Prometheus counters of this process. Their labels
// are fixed words, never a value.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/lethe-cdc/lethe/internal/progress"
)

// The stages that count records.
const (
	Anonymizer = "anonymizer"
	Sink       = "sink"
)

// Records counts what this worker's consumers have committed.
var Records = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "lethe_records_total", Help: "Records that this worker has committed, by stage and outcome. The converted are among the written.",
}, []string{"stage", "outcome"})

// Count adds a committed batch.
func Count(stage string, batch progress.Counts) {
	Records.WithLabelValues(stage, "written").Add(float64(batch.Records))
	Records.WithLabelValues(stage, "quarantined").Add(float64(batch.Quarantined))
	Records.WithLabelValues(stage, "skipped").Add(float64(batch.Skipped))
	Records.WithLabelValues(stage, "suppressed").Add(float64(batch.Suppressed))
	Records.WithLabelValues(stage, "converted").Add(float64(batch.Converted))
}
