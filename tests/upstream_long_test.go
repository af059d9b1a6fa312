//go:build long

package tests

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lethe-cdc/lethe/internal/receipt"
)

func TestContractOfTheirConnector(t *testing.T) {
	runContract(t, shape{"mysql flattened and widened", func(r *rig) {
		r.useMySQL()
		r.useTheirConnector(flattened, connectorConfig{"message.key.columns": r.name + ".orders:id;" + r.name + ".orders:status"})
	}})
}

const ticketSchema = `
	CREATE TABLE people (id int PRIMARY KEY, email text); CREATE TABLE tickets (id int PRIMARY KEY, person_id int, status text NOT NULL, due interval);
	ALTER TABLE tickets REPLICA IDENTITY FULL;
	INSERT INTO people VALUES (1, 'ann@example.com'), (2, 'bob@example.com'); INSERT INTO tickets SELECT n, n % 2 + 1, 'new' FROM generate_series(1, 20) n`

const ticketPolicy = "salt: s\ntables:\n  people: {subject: true, fields: {email: hash}}\n  tickets: {belongs_to: {person_id: people}, fields: {due: drop}}\n"

var tickets = expected{"people": `SELECT id, ` + hashed("s", "email") + ` FROM people`, "tickets": `SELECT id, person_id, status FROM tickets`}

func TestTheirConnectorsWiderKeyIsDerivedOrRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, ticketSchema, "")
	// This Debezium ignores the option's old name, and so sends a delete as a tombstone.
	c := r.useTheirConnector(flattened, connectorConfig{
		"transforms.flat.delete.tombstone.handling.mode": "drop", "transforms.flat.delete.handling.mode": "rewrite", "message.key.columns": "public.tickets:id,status",
	})
	for policy, refusals := range map[string][]string{
		strings.Replace(ticketPolicy, "due: drop", "status: redact", 1):                     {"drops deletes", "keys tickets by status, which ClickHouse cannot sort by", "interval.handling.mode=numeric"},
		strings.Replace(ticketPolicy, "belongs_to", "order_by: [person_id], belongs_to", 1): {"a change of person_id would leave the row in its old place too"},
	} {
		r.writePolicy(policy)
		said := r.refuses("check")
		require.Equal(t, refusals, found(said, refusals), said)
	}
	r.writePolicy(ticketPolicy)
	require.Contains(t, r.refuses("check", "--connector", c.prefix+"x"), `did you mean "`+c.prefix+`"`)

	delete(c.config, "transforms.flat.delete.tombstone.handling.mode")
	c.configure()
	r.provision()
	require.Equal(t, "id, status", r.ch(`SELECT sorting_key FROM system.tables WHERE name = 'tickets' AND database = '`+r.name+`'`))
	r.sql(`UPDATE tickets SET status = 'open'; UPDATE tickets SET status = 'new' WHERE id < 5; UPDATE tickets SET status = 'shut' WHERE id > 15;
		DELETE FROM tickets WHERE id IN (3, 10); INSERT INTO people VALUES (3, 'cy'); DELETE FROM people WHERE id = 3`)
	r.converges(tickets)
	r.verifies()
	require.Contains(t, r.refuses("plan", "--connector", ""), "run `lethe teardown` first")
}

func TestTheirTopicsAreTrimmedWhenLetheIsToldTo(t *testing.T) {
	t.Parallel()
	r := newRig(t, ticketSchema, ticketPolicy)
	c := r.useTheirConnector(connectorConfig{"topic.creation.default.segment.ms": "3600000"})
	r.env["LETHE_TRIM_CONNECTOR_TOPICS"] = "true"
	r.provision()
	onDisk := func() []string {
		return r.onDisk(filepath.Join(stack.DataDir("kafka"), c.topic("people")+"*"), func([]byte) []byte { return nil }, []string{"ann@example.com"})
	}
	require.NotEmpty(t, onDisk())

	done := r.forget("1")
	require.Empty(t, onDisk())
	require.Regexp(t, `^people 2/2/0, people 2/2/0, tickets 20/20/0, tickets 20/20/0$`, counts(done, receipt.RawTopics))
	require.NotContains(t, fmt.Sprint(done.OutOfReach), "does not own")
	described, err := r.admin.DescribeTopicConfigs(background, c.topic("people"))
	require.NoError(t, err)
	require.Contains(t, described[0].Configs[slices.IndexFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "segment.ms" })].MaybeValue(), "3600000")
	r.awaitHealthy()
}

func TestGapsInTheirTopicsAreNamedAndRepaired(t *testing.T) {
	t.Parallel()
	r := newRig(t, ticketSchema, ticketPolicy)
	c := r.useTheirConnector()
	r.provision()

	r.lethe("pause")
	r.sql(`DELETE FROM tickets WHERE id < 5`)
	r.eventually("status counts what waits for the relay", func() error { return expect(r.status().Tables[1].RawLag == 8, "%+v", r.status().Tables) })
	ends, err := r.admin.ListEndOffsets(background, c.topic("tickets"))
	require.NoError(t, err)
	_, err = r.admin.DeleteRecords(background, ends.Offsets())
	require.NoError(t, err)
	r.sql(`UPDATE tickets SET status = 'late'`)
	r.lethe("resume")
	r.awaitProblem("records of topic " + c.topic("tickets") + " expired before they were read")
	r.lethe("backfill")
	require.NoError(t, r.matches(tickets))
	r.awaitHealthy()

	r.connectAPI(http.MethodPut, "/connectors/"+c.prefix+"/pause", "")
	r.awaitProblem("connector " + c.prefix + " is PAUSED; have its owner start it")
	r.connectAPI(http.MethodPut, "/connectors/"+c.prefix+"/resume", "")
	r.sql(`ALTER TABLE tickets ADD note text DEFAULT 'n'; UPDATE tickets SET note = 'changed' WHERE id = 5`)
	r.awaitHealthy()
	r.provision()
	require.NoError(t, r.matches(expected{"tickets": `SELECT id, person_id, status, note FROM tickets`}))
}

// No Avro converter is among the stack's plugins, so the test writes these records itself.
func TestTheirTopicsInAvro(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE orders (id int PRIMARY KEY, email text, price numeric(5, 2), placed timestamp(3))`, "salt: s\ntables:\n  orders: {fields: {email: hash}}\n")
	registry := r.useRegistry()
	topic := r.useTheirConnector().topic("orders")
	_, err := r.admin.CreateTopic(background, 1, 1, nil, topic)
	require.NoError(t, err)
	r.provision()

	const envelope = `{"type":"record","name":"Envelope","connect.name":"shop.orders.Envelope","fields":[{"name":"op","type":"string"},
		{"name":"after","type":{"type":"record","name":"Value","connect.name":"shop.orders.Value","fields":[{"name":"id","type":"int"},{"name":"email","type":"string"},
			{"name":"price","type":{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}},
			{"name":"placed","type":{"type":"long","connect.name":"io.debezium.time.Timestamp"}}]}}]}`
	id, _, err := registry.RegisterSchema(topic+"-value", sr.Schema{Schema: envelope})
	require.NoError(t, err)
	header, err := new(sr.ConfluentHeader).AppendEncode(nil, id, nil)
	require.NoError(t, err)
	framed, err := avro.MustParse(envelope).AppendEncode(header, map[string]any{
		"op": "c", "after": map[string]any{"id": 1, "email": "ann@example.com", "price": []byte{0xfb, 0x2e}, "placed": int64(1500)},
	})
	require.NoError(t, err)
	require.NoError(t, r.kafka.ProduceSync(background, &kgo.Record{Topic: topic, Value: framed[:len(framed)-3]}, &kgo.Record{Topic: topic, Value: framed}).FirstErr())

	r.awaitClickHouse(`SELECT * FROM DB.orders_current`, "1 | "+r.pg(`SELECT `+hashed("s", "'ann@example.com'"))+" | -12.34 | 1970-01-01 00:00:01.500000")
	r.awaitProblem("table orders has 1 quarantined records")
}

func TestTheirConnectorIsCheckedAndWatched(t *testing.T) {
	t.Parallel()
	r := newRig(t, ticketSchema+`; CREATE TABLE visits (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE visits_all PARTITION OF visits DEFAULT`, ticketPolicy+"  visits:\n")
	c := r.useTheirConnector(connectorConfig{"topic.heartbeat.prefix": "hb", "heartbeat.interval.ms": "500"})
	require.Contains(t, r.refuses("check"), "does not send all the changes of table visits under that name")
	r.writePolicy(ticketPolicy)
	r.provision()

	// The snapshot has seen the TRUNCATE, and the insert before it still waits for the relay.
	r.lethe("pause")
	r.sql(`INSERT INTO tickets VALUES (100, 1, 'early')`)
	r.sql(`TRUNCATE tickets; INSERT INTO tickets VALUES (1, 1, 'new'), (2, 2, 'new')`)
	backfill := r.start("backfill", "--table", "tickets")
	r.eventually("the snapshot is written", func() error {
		return expect(strings.Contains(backfill.stderr.String(), "ok  snapshot"), "%s", backfill.stderr.String())
	})
	r.lethe("resume")
	r.succeeds(backfill)
	r.sql(`UPDATE tickets SET status = 'seen'`)
	r.converges(tickets)

	c.configure(connectorConfig{"column.mask.with.3.chars": "public.people.email"})
	r.awaitProblem("has other settings than table people was planned for")
	require.Contains(t, r.refuses("provision"), "changes people.email by a column.mask setting")
	delete(c.config, "column.mask.with.3.chars")
	c.configure(flattened)
	r.provision()
	r.awaitHealthy()

	// A flattened event does not show whose the ticket was.
	r.forget("1")
	r.sql(`UPDATE tickets SET person_id = NULL WHERE person_id = 1; UPDATE tickets SET status = 'last' WHERE id = 2`)
	r.awaitClickHouse(`SELECT id, status FROM DB.tickets_current`, "2 | last")
	r.verifies()
}
