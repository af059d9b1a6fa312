package tests

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// peakMemory returns the most that the worker has had resident, in MB. It needs Linux.
func (r *rig) peakMemory() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.worker().cmd.Process.Pid))
	require.NoError(r, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kibibytes, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(r, err)
	return kibibytes * 1024 / 1e6
}

func TestAClickHouseOutageLeavesTheBacklogInKafka(t *testing.T) {
	t.Parallel()
	r, clickHouse := newGatedRig(t, `CREATE TABLE pages (id int PRIMARY KEY, body text)`, "salt: s\ntables:\n  pages:\n")
	r.provision()
	// Rows that hardly compress must not make the consumers fetch more of those that do.
	r.sql(`INSERT INTO pages SELECT -n, (SELECT string_agg(md5(n || '.' || i), '') FROM generate_series(1, 125) i) FROM generate_series(1, 5000) n`)
	r.awaitClickHouse(`SELECT count() FROM DB.pages`, "5000")
	open := clickHouse.close(t)
	r.sql(`INSERT INTO pages SELECT n, repeat(md5(n::text), 625) FROM generate_series(1, 25000) n`)
	r.eventually("500 MB have been masked", func() error {
		masked, err := r.admin.FetchOffsets(background, "lethe-"+r.name+".anonymizer")
		var count int64
		for _, at := range masked[r.rawTopic("pages")] {
			count += at.At
		}
		return expect(count == 30000, "%d so far (%v)", count, err)
	})
	require.Equal(t, "5000", r.ch(`SELECT count() FROM DB.pages`))
	t.Log(r.peakMemory(), "MB")
	require.Less(t, r.peakMemory(), 400)
	open()
	r.awaitClickHouse(`SELECT count(), sum(length(body)) FROM DB.pages_current`, "30000 | 520000000")
	t.Log(r.peakMemory(), "MB")
	require.Less(t, r.peakMemory(), 500, "nor may it be read all at once afterwards")

	r.worker().kill()
	r.startWorker()
	r.verifies()
	t.Log(r.peakMemory(), "MB")
	require.Less(t, r.peakMemory(), 400, "verify must not hold the table")
}
