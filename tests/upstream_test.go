package tests

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/internal/receipt"
)

type connectorConfig = map[string]string

// flattened is the transform in rewrite mode.
var flattened = connectorConfig{
	"transforms": "flat", "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState", "transforms.flat.delete.tombstone.handling.mode": "rewrite",
}

// theirs is a connector that Lethe does not run. Nothing of it has the pipeline's name.
type theirs struct {
	*rig
	prefix string
	config connectorConfig
}

// useTheirConnector registers a connector on the rig's source, with Debezium's defaults but for the settings given.
func (r *rig) useTheirConnector(settings ...connectorConfig) *theirs {
	r.Helper()
	address, err := url.Parse(r.env["LETHE_SOURCE_URL"])
	require.NoError(r, err)
	password, _ := address.User.Password()
	c := &theirs{rig: r, prefix: "own" + strings.ToLower(rand.Text()[:8])}
	c.config = connectorConfig{
		"topic.prefix": c.prefix, "topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1", "poll.interval.ms": "50",
		"database.hostname": address.Hostname(), "database.port": address.Port(), "database.user": address.User.Username(), "database.password": password,
	}
	if r.mysql == nil {
		maps.Copy(c.config, connectorConfig{
			"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput", "database.dbname": r.name, "slot.name": c.prefix,
		})
	} else {
		maps.Copy(c.config, connectorConfig{
			"connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.include.list": r.name, "database.server.id": fmt.Sprint(crc32.ChecksumIEEE([]byte(c.prefix))),
			"snapshot.locking.mode": "none", "schema.history.internal.skip.unparseable.ddl": "true", "schema.history.internal.store.only.captured.databases.ddl": "true",
			"schema.history.internal.kafka.topic": c.prefix + "-history", "schema.history.internal.kafka.bootstrap.servers": r.env["LETHE_KAFKA_BROKERS"],
		})
	}
	c.configure(settings...)
	r.env["LETHE_CONNECTOR"], r.env["LETHE_CONNECTOR_QUIET"] = c.prefix, "2s"
	r.Cleanup(c.remove)
	return c
}

func (c *theirs) configure(settings ...connectorConfig) {
	c.Helper()
	for _, more := range settings {
		maps.Copy(c.config, more)
	}
	body, err := json.Marshal(c.config)
	require.NoError(c, err)
	c.connectAPI(http.MethodPut, "/connectors/"+c.prefix+"/config", string(body))
	c.eventually("their connector streams", func() error {
		_, status, err := c.request(http.MethodGet, c.env["LETHE_CONNECT_URL"]+"/connectors/"+c.prefix+"/status", "")
		readers := `SELECT count(*) FROM pg_replication_slots WHERE active AND slot_name = '` + c.prefix + `'`
		if c.mysql != nil {
			// It would never know a table that is created between its listing the tables and noting the log's position.
			readers = `SELECT count(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%' AND user = '` + c.name + `'`
		}
		return expect(c.pg(readers) != "0" && bytes.Count(status, []byte("RUNNING")) == 2, "%s %v", status, err)
	})
}

func (c *theirs) remove() {
	c.connectAPI(http.MethodDelete, "/connectors/"+c.prefix, "")
	c.eventually("their slot is dropped", func() error {
		_, err := c.source.Exec(background, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, c.prefix)
		return err
	})
}

func (c *theirs) topic(table string) string { return c.prefix + ".public." + table }

func TestTheirConnectorWithDefaultEncodings(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
		CREATE TABLE people (id int PRIMARY KEY, email text, secret text, paid numeric(8, 2), free numeric, prices numeric(4, 1)[],
			seen timestamp(3), exact timestamp, wakes time(0), born date, photo bytea);
		CREATE TABLE later (id int PRIMARY KEY);
		ALTER TABLE people REPLICA IDENTITY FULL;
		INSERT INTO people (id, email) VALUES (1, 'ann@example.com'), (2, 'bob@example.com')`,
		"salt: s\ntables:\n  later:\n  people: {subject: true, fields: {email: hash, secret: drop}}\n")
	c := r.useTheirConnector()
	before := string(r.connectAPI(http.MethodGet, "/connectors/"+c.prefix+"/config", ""))
	require.Contains(t, r.lethe("check").stdout, "ALTER TABLE public.later REPLICA IDENTITY FULL")
	r.provision()
	require.Empty(t, r.connectors())
	require.Equal(t, []string{c.prefix}, r.slots())

	r.sql(`INSERT INTO people VALUES (3, 'cy@example.com', 'hush-hush', -1234.5, 0.000012, '{-0.5,NULL}', '2024-01-02 03:04:05.678', '1969-12-31 23:59:59.000001', '07:30', '1990-04-12', 'photo');
		UPDATE people SET email = 'ann-again@example.com', seen = 'infinity' WHERE id = 1; UPDATE people SET id = 4 WHERE id = 2; INSERT INTO later VALUES (1)`)
	r.awaitClickHouse(`SELECT paid, free, prices, seen, exact, wakes, born, photo FROM DB.people_current WHERE id = 3`,
		"-1234.50 | 0.000012 | [-0.5,NULL] | 2024-01-02 03:04:05.678000 | 1969-12-31 23:59:59.000001 | 07:30:00.000000 | 1990-04-12 | photo")
	r.converges(expected{"later": `SELECT * FROM later`})
	require.Contains(t, r.topicText(c.topic("people")), `"paid":"/h3G"`, "the connector must really send base64")
	require.NotContains(t, r.topicText(r.topics(".cdc.")...), "hush-hush")

	done := r.forget("1")
	require.Equal(t, "3\n4", r.ch(`SELECT id FROM DB.people_current`))
	require.Contains(t, fmt.Sprint(done.OutOfReach), "were not erased, and may hold the person's unmasked data. These are: "+c.topic("people"))
	require.NotContains(t, counts(done, receipt.RawTopics), ",")
	require.Contains(t, r.topicText(c.topic("people")), "ann-again@example.com", "their topic is left alone")
	require.Empty(t, r.inKafkaFiles(".", []string{"ann-again@example.com"}))
	r.verifies()

	r.lethe("teardown", "--yes")
	require.NotEmpty(t, r.records(c.topic("people")))
	require.JSONEq(t, before, string(r.connectAPI(http.MethodGet, "/connectors/"+c.prefix+"/config", "")))
}
