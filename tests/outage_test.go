package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// silentPort returns a loopback address that takes connections and never answers, as a frozen server does.
func silentPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// A gate stands between Lethe and a server, so that one test can have an outage to itself.
type gate struct {
	address string
	// shut is held for as long as nothing is to pass.
	shut sync.RWMutex
}

func newGate(t *testing.T, server string) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	g := &gate{address: listener.Addr().String()}
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(gated{g, to}, from)
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", server); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return g
}

type gated struct {
	gate *gate
	to   io.Writer
}

func (g gated) Write(p []byte) (int, error) {
	g.gate.shut.RLock()
	defer g.gate.shut.RUnlock()
	return g.to.Write(p)
}

// close stops all traffic until open is called, or the test ends.
func (g *gate) close(t *testing.T) (open func()) {
	g.shut.Lock()
	open = sync.OnceFunc(g.shut.Unlock)
	t.Cleanup(open)
	return open
}

// newGatedRig has a gate before ClickHouse. The gate comes first, so that it is still there for the rig's teardown.
func newGatedRig(t *testing.T, ddl, policy string) (*rig, *gate) {
	const setting = "LETHE_CLICKHOUSE_URL"
	server := hostOf(t, stack.Env()[setting])
	g := newGate(t, server)
	r := newRig(t, ddl, policy)
	r.env[setting] = strings.Replace(r.env[setting], server, g.address, 1)
	return r, g
}

func TestCommandsNameAServerThatHangsOrAWorkerThatHasDied(t *testing.T) {
	t.Parallel()
	r, clickHouse := newGatedRig(t, shopSchema, shopPolicy)
	r.provision()
	silent := silentPort(t)
	// Each waits for a timeout, so they run together. The limit is far above that, for a busy machine.
	together := func(calls map[string]string) {
		t.Helper()
		began, running := time.Now(), map[string]*process{}
		for call := range calls {
			running[call] = r.start(strings.Fields(call)...)
		}
		for call, p := range running {
			out := p.wait()
			require.Equal(t, 1, out.code, "%s: %s", call, out.stderr)
			require.Contains(t, out.stdout+out.stderr, calls[call], call)
			require.Less(t, time.Since(began), 40*time.Second, call)
		}
	}
	calls := map[string]string{}
	for _, server := range []struct{ flag, named, commands string }{
		{"--ledger-url postgres://u@" + silent + "/d", "the ledger", "check,status,worker,requests,forget 1 --yes,compact"},
		{"--source-url postgres://u@" + silent + "/d", "the source", "plan,status,preview orders,export 1"},
		{"--source-url mysql://u@" + silent + "/d", "the source", "check,init --policy new.yaml,render sql"},
		{"--kafka-brokers " + silent, "Kafka", "provision,status,backfill"},
		{"--connect-url http://" + silent, "Kafka Connect", "check,status,teardown --yes"},
		{"--clickhouse-url clickhouse://" + silent, "ClickHouse", "check,status,verify,forget 1 --yes"},
		{"--temporal-address " + silent, "Temporal", "check,status,worker,pause,backfill"},
	} {
		for command := range strings.SplitSeq(server.commands, ",") {
			calls[command+" "+server.flag] = server.named
		}
	}
	together(calls)
	require.Empty(t, r.requests())

	// A server that goes down in the midst of a workflow is named, and the workflow outlasts the command.
	r.lethe("pause")
	backfill := r.start("backfill", "--outage-timeout", "1s")
	r.eventually("the backfill has begun", func() error { return expect(r.status().Operation == "Backfill", "not yet") })
	open := clickHouse.close(t)
	out := backfill.wait()
	require.Equal(t, 1, out.code)
	require.Regexp(t, `(?s)Waiting up to 1s: ClickHouse.*goes on by itself`, out.stderr)
	open()
	r.lethe("resume")
	r.awaitQuiet()
	require.Equal(t, "2", r.ch(`SELECT min(bitShiftRight(_version, 48)) FROM DB.orders FINAL`))

	// Temporal goes on listing a worker that has died.
	r.worker().kill()
	const none = "no worker is running"
	together(map[string]string{"backfill": none, "teardown --yes": none, "provision": none, "forget 1 --yes --wait --outage-timeout 1s": none})
	r.startWorker()
	r.awaitRequests(1)
	r.converges(shopWithout(1))
	require.Equal(t, "2", r.ch(`SELECT max(bitShiftRight(_version, 48)) FROM DB.orders`), "a refused command must not run later")
}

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
	open := clickHouse.close(t)
	r.sql(`INSERT INTO pages SELECT n, repeat(md5(n::text), 625) FROM generate_series(1, 25000) n`)
	r.eventually("500 MB have been masked", func() error {
		masked, err := r.admin.FetchOffsets(background, "lethe-"+r.name+".anonymizer")
		var count int64
		for _, at := range masked[r.rawTopic("pages")] {
			count += at.At
		}
		return expect(count == 25000, "%d so far (%v)", count, err)
	})
	require.Equal(t, "0", r.ch(`SELECT count() FROM DB.pages`))
	t.Log(r.peakMemory(), "MB")
	require.Less(t, r.peakMemory(), 400)
	open()
	r.awaitClickHouse(`SELECT count(), sum(length(body)) FROM DB.pages_current`, "25000 | 500000000")
}
