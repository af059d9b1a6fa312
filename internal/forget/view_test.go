package forget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDeadlineIsOneCalendarMonth(t *testing.T) {
	for from, want := range map[string]string{"2026-12-25": "2027-01-25", "2027-01-31": "2027-02-28", "2028-01-30": "2028-02-29", "2027-03-31": "2027-04-30"} {
		requested, err := time.Parse(time.DateOnly, from)
		require.NoError(t, err)
		require.Equal(t, want, Deadline(requested).Format(time.DateOnly))
	}
}
