package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	chaosSeed = flag.Uint64("chaos.seed", 1, "chooses the faults, their order and the workload's statements")
	chaosSpan = flag.Duration("chaos.for", time.Minute, "how long faults go on, not counting the checks between rounds")
)

// A backfill would mend a lost row, and so hide it. Each round is therefore checked before the next one's.
const roundSpan = 2 * time.Minute

// chaos is a pipeline on two workers, and what has been done to it.
type chaos struct {
	*rig
	random *rand.Rand
	// program is what the workers run.
	program   string
	pair      [2]*process
	forgotten []int64
	commands  []*process
}

func newChaos(t *testing.T, program string) *chaos {
	c := &chaos{rig: newRig(t, shopSchema+";"+crowd, shopPolicy), random: rand.New(rand.NewPCG(*chaosSeed, 8)), program: program}
	c.env["LETHE_ANONYMIZERS"], c.env["LETHE_SINKS"] = "2", "2"
	c.launchWorker(0)
	c.launchWorker(1)
	c.provision()
	return c
}

func TestChaos(t *testing.T) {
	c := newChaos(t, filepath.Join(binDir, "lethe"))
	var deck []mishap
	for round, left := 0, *chaosSpan; left > 0; round++ {
		began, stop := time.Now(), c.startWorkload()
		if round%2 == 0 {
			c.begin("backfill")
		}
		for time.Since(began) < min(left, roundSpan) {
			if len(deck) == 0 {
				deck = c.mishaps()
				c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			switch c.random.IntN(4) {
			case 0, 1:
				c.forgetNext()
			case 2:
				c.begin("compact")
			}
			time.Sleep(time.Duration(1000+c.random.IntN(4000)) * time.Millisecond)
			t.Logf("%3.0f s: %s", time.Since(began).Seconds(), deck[0].name)
			deck[0].happen()
			deck = deck[1:]
		}
		left -= time.Since(began)
		changes := stop()
		c.settle()
		require.NoError(t, c.matches(shopWithout(c.forgotten...)))
		c.requirePromises()
		t.Logf("seed %d, round %d holds: %d transactions, %d people forgotten so far", *chaosSeed, round+1, changes, len(c.forgotten))
	}
}

// begin starts a command, which a fault may well cut short.
func (c *chaos) begin(command string) { c.commands = append(c.commands, c.start(command)) }

// forgetNext asks for one of those to be forgotten whose rows the workload goes on changing.
func (c *chaos) forgetNext() {
	if len(c.forgotten) < leavers {
		id := int64(firstLeaver + len(c.forgotten))
		c.lethe("forget", "--yes", strconv.FormatInt(id, 10))
		c.forgotten = append(c.forgotten, id)
	}
}

// settle waits, and does nothing to help.
func (c *chaos) settle() {
	for _, command := range c.commands {
		require.NotEqual(c, -1, command.wait().code, "%v hangs", command.cmd.Args[1:])
	}
	for _, request := range c.awaitRequests(len(c.forgotten)) {
		require.Equal(c, "done", request.State, request.Reason)
	}
	c.awaitQuiet()
	c.awaitIdle()
	for _, worker := range c.pair {
		require.False(c, worker.ended(), "a worker has ended by itself: %s", tail(worker.stderr.String(), 2000))
	}
}

func (c *chaos) requirePromises() {
	for _, id := range c.forgotten {
		require.Equal(c, "0", c.ch(fmt.Sprintf(`SELECT (SELECT count() FROM DB.customers WHERE id = %d) + (SELECT count() FROM DB.orders WHERE customer_id = %[1]d)
			+ (SELECT count() FROM DB.items WHERE order_id = %[1]d * 10)`, id)), "versions of customer %d", id)
	}
	require.Contains(c, c.pg(`SELECT email FROM customers WHERE id = 1`), planted)
	c.requireNowherePastRaw([]string{planted})
	require.Len(c, c.sourceConnectors(), 1)
	require.Len(c, c.slots(), 1)
	c.awaitHealthy()
}
