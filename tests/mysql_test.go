//go:build long

package tests

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/internal/status"
)

func TestMySQLWithoutASnapshot(t *testing.T) { requireNoHistoryUnasked(t, (*rig).useMySQL) }

func TestMySQLFromInitThroughChangesOfSchema(t *testing.T) {
	t.Parallel()
	r := newMySQLRig(t, notesDDL+"CREATE TABLE `Заказ lines` (kind enum('z', 'a'), `a b` varchar(9) CHARSET latin1, email text, PRIMARY KEY (kind, `a b`));"+
		"INSERT INTO `Заказ lines` WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300) SELECT i % 2 + 1, CONCAT('é', i), 'ann@example.com' FROM n", "")
	require.NoError(t, os.Remove(r.env["LETHE_POLICY"]))
	r.env["ANONYMIZE_SALT"] = "s"
	require.Contains(t, r.lethe("init").stdout, "2 tables")
	preview := r.lethe("preview", "Заказ lines").stdout
	require.Regexp(t, `kind +passthrough +"z"(?s:.*)email +\{hmac: email\} +"[0-9a-f]{64}"`, preview)
	require.NotContains(t, preview, "ann@")
	require.Contains(t, r.lethe("render", "sql").stdout, "GRANT SELECT ON `"+r.name+"`.`notes` TO")
	require.NotContains(t, r.lethe("render", "connectors").stdout, "p@ss")

	r.writePolicy(notesPolicy)
	r.provision()
	// A table joins the stream that is running, which has never seen its definition.
	r.writePolicy(notesPolicy + "  Заказ lines:\n    fields: {email: drop}\n")
	r.lethe("provision")
	both := expected{"notes": allNotes["notes"], "Заказ lines": "SELECT kind, `a b` FROM `Заказ lines`"}
	r.sql("UPDATE `Заказ lines` SET `a b` = 'ü' WHERE `a b` = 'é7'")
	r.converges(both)
	require.Equal(t, "1", r.ch(`SELECT DISTINCT bitShiftRight(_version, 48) FROM DB.notes`), "the other table is not read again")
	require.Regexp(t, `Заказ lines +300 +0`, r.lethe("verify").stdout)

	// A new column in the middle is withheld, even from Kafka, and disturbs nothing.
	r.sql(`ALTER TABLE notes ADD done boolean AFTER id, ADD later varchar(20); UPDATE notes SET title = 'd', done = true, later = 'unplanned' WHERE id = 1;
		CREATE TABLE other (a text COMMENT 'unplanned'); CREATE PROCEDURE p() SELECT 'unplanned'`)
	r.converges(both)
	r.awaitHealthy()
	require.NotContains(t, r.topicText(r.topics(".cdc")...), "unplanned")
	require.Contains(t, r.topicText(r.topics("schema-history")...), "ADD done")
	require.Equal(t, "+ notes.done: new column, passthrough", strings.Split(r.lethe("plan").stdout, "\n")[0])
	r.lethe("provision")
	r.sql(`UPDATE notes SET done = true WHERE id = 2`)
	both["notes"] = `SELECT id, done, title, later FROM notes`
	r.converges(both)

	r.sql(`TRUNCATE notes; INSERT INTO notes (id, title) VALUES (9, 'after')`)
	r.converges(both)
	r.awaitHealthy()
	r.verifies()
	require.Len(t, r.topics("schema-history"), 1)

	// The catalog cannot tell this from dropping body.
	r.sql(`ALTER TABLE notes DROP title; ALTER TABLE notes RENAME COLUMN body TO title; UPDATE notes SET title = 'private'`)
	r.awaitProblem("1 quarantined")
	require.NotContains(t, r.clickHouseRows(), "private")
	r.writePolicy("salt: s\ntables:\n  notes:\n  Заказ lines:\n    fields: {email: drop}\n")
	require.Contains(t, r.refuses("provision"), "notes.title would expose more than before: it may be body")
}

// setGlobal changes a setting of the MySQL server until the returned function is called. The test must not be parallel.
func (r *rig) setGlobal(name, value string) (restore func()) {
	r.sql("SET GLOBAL " + name + " = " + value)
	restore = func() { r.sql("SET GLOBAL " + name + " = DEFAULT") }
	r.Cleanup(restore)
	return restore
}

func TestMySQLCheckNamesEachRemedy(t *testing.T) {
	r := newMySQLRig(t, notesDDL+`CREATE TABLE pins (id int PRIMARY KEY, note int, FOREIGN KEY (note) REFERENCES notes (id) ON DELETE CASCADE);
		CREATE TABLE old (id int PRIMARY KEY) ENGINE = MyISAM; CREATE TABLE loose (n int); INSERT INTO loose VALUES (1), (1);
		CREATE TABLE odd (id int PRIMARY KEY, wide text CHARSET utf16, mood enum('😀', 'b'));
		CREATE TABLE days (id int PRIMARY KEY, zero datetime, part date, late date, fine date, stamp timestamp);
		SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO days VALUES (1, 0, '2024-00-15', '2023-02-31', '2024-02-29', 0), (2, NULL, NULL, NULL, NULL, NULL)`, notesPolicy+"  pins:\n")
	require.Contains(t, r.lethe("check").stdout, "warning: MySQL logs nothing of what ON DELETE CASCADE does to rows of pins")

	r.writePolicy(notesPolicy + "  days:\n  old:\n  odd:\n  loose:\n    key: [n]\n")
	r.setGlobal("binlog_row_image", "MINIMAL")
	r.setGlobal("binlog_format", "STATEMENT")
	r.setGlobal("binlog_row_value_options", "PARTIAL_JSON")
	r.setGlobal("binlog_expire_logs_seconds", "86400")
	r.sql(strings.ReplaceAll(`REVOKE REPLICATION SLAVE ON *.* FROM NAME; REVOKE SELECT ON NAME.* FROM NAME; GRANT SELECT ON loose TO NAME; GRANT SELECT ON days TO NAME`, "NAME", r.name))
	said := r.refuses("check")
	for _, want := range []string{
		"SET PERSIST binlog_row_image = 'FULL'", "SET PERSIST binlog_format = 'ROW'", "SET PERSIST binlog_row_value_options = ''", "for only 24h",
		"GRANT REPLICATION SLAVE ON *.* TO `" + r.name + "`@`%`", "GRANT SELECT ON `" + r.name + "`.`notes`",
		"its engine is MyISAM", "in the character set utf16", "odd.mood has the type enum", "rows of loose share their key",
		"days.zero holds dates that no calendar has", "days.part holds", "days.late holds", "days.stamp holds",
	} {
		require.Contains(t, said, want)
	}
	require.NotContains(t, said, "days.fine")

	r.env["LETHE_SOURCE_URL"] = strings.Replace(r.env["LETHE_SOURCE_URL"], "p%40ss", "hunter2", 1)
	said = r.refuses("check")
	require.Contains(t, said, "Access denied")
	require.NotContains(t, said, "hunter2")
}

func TestMySQLGoesOnAfterRestartsAndNamesAPurgedLog(t *testing.T) {
	r := newMySQLRig(t, notesDDL, notesPolicy)
	r.setGlobal("time_zone", "'+05:30'")
	r.sql(`ALTER TABLE notes ADD at timestamp DEFAULT '2024-01-02 03:04:05'`)
	want := expected{"notes": `SELECT id, title, CONCAT(at, '.000000') FROM notes`}
	r.provision()
	r.converges(want)
	purge := func() {
		r.sql(`FLUSH BINARY LOGS`)
		current, _, _ := strings.Cut(r.pg(`SHOW BINARY LOG STATUS`), " ")
		r.eventually("the old files are purged", func() error {
			r.sql(`PURGE BINARY LOGS TO '` + current + `'`)
			return expect(strings.HasPrefix(r.pg(`SHOW BINARY LOGS`), current), "a reader still has one open")
		})
	}
	purge()
	r.eventually("the connector is in the new file", func() error {
		report := r.status()
		require.True(t, report.Healthy, "%q", report.Problems.Lines())
		return expect(strings.HasPrefix(r.pg(`SHOW BINARY LOGS`), report.Binlog.File), "%+v", report.Binlog)
	})

	for _, gently := range []bool{true, false} {
		if gently {
			r.sql(`SHUTDOWN`)
			r.eventually("MySQL has stopped", func() error {
				_, err := os.Stat(filepath.Join(stack.DataDir("mysql"), "mysql.sock.lock"))
				return expect(err != nil, "it still runs")
			})
		}
		require.NoError(t, stack.Kill(background, "mysql"))
		require.NoError(t, stack.Start(background, "mysql"))
		r.sql(`UPDATE notes SET title = CONCAT(title, '!')`)
		r.converges(want)
	}
	r.verifies()

	connector := "/connectors/" + r.connectors()[0]
	r.connectAPI(http.MethodPut, connector+"/stop", "")
	r.awaitProblem("STOPPED")
	r.sql(`DELETE FROM notes WHERE id = 1`)
	purge()
	r.connectAPI(http.MethodPut, connector+"/resume", "")
	r.eventually("status names the gap", func() error {
		report := r.status()
		return expect(report.Connector.State == "FAILED" && report.Problems[0].Code == status.BinlogPurged, "%+v", report.Problems)
	})
	r.awaitProblem("and with it changes that the connector had yet to read; run `lethe backfill`")
	r.lethe("backfill")
	require.NoError(t, r.matches(want))
	require.Len(t, r.topics("schema-history"), 1)
	r.awaitHealthy()
}

// Debezium passes a snapshot's DATETIME through its JVM's time zone.
func TestMySQLUnderAConnectWithDaylightSaving(t *testing.T) {
	restart := func() {
		require.NoError(t, stack.Kill(background, "connect"))
		require.NoError(t, stack.Start(background, "connect"))
	}
	t.Cleanup(restart)
	t.Setenv("LETHE_DEV_JAVA_OPTS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Duser.timezone=America/New_York")
	restart()
	r := newMySQLRig(t, `CREATE TABLE times (id int PRIMARY KEY, wall datetime(6), instant timestamp(6))`, "salt: s\ntables:\n  times:\n")
	insert := `INSERT INTO times VALUES (%d + 1, '2024-03-10 02:30', '2024-03-10 02:30'), (%[1]d + 2, '2024-11-03 01:30', '2024-11-03 06:30'), (%[1]d + 3, '1800-01-01', NULL)`
	r.sql(fmt.Sprintf(insert, 10))
	r.provision()
	r.sql(fmt.Sprintf(insert, 20))
	r.awaitClickHouse(`SELECT * FROM DB.times_current WHERE id <> 11`, r.pg(`SELECT * FROM times WHERE id <> 11`))
	require.Regexp(t, `times +6 +1 (?s:.*)"id":11} +different +wall\n`, r.refuses("verify"))
}

func TestMySQLVerifyNamesAZeroDateThatComesLater(t *testing.T) {
	t.Parallel()
	r := newMySQLRig(t, `CREATE TABLE days (id int PRIMARY KEY, a date, b datetime NOT NULL, c timestamp NULL)`, "salt: s\ntables:\n  days:\n")
	r.provision()
	r.sql(`SET sql_mode = ''; INSERT INTO days VALUES (1, 0, 0, 0)`)
	r.awaitClickHouse(`SELECT a, b FROM DB.days_current`, null+" | 1970-01-01 00:00:00.000000")
	require.Regexp(t, `"id":1} +unreadable`, r.refuses("verify"))
}

// With this setting, a transaction is in the log for a second before any reader sees it.
func TestMySQLSnapshotMissesNoSlowCommit(t *testing.T) {
	r := newMySQLRig(t, notesDDL, notesPolicy)
	r.startWorker()
	restore := r.setGlobal("binlog_group_commit_sync_delay", "1000000")
	provision := r.start("provision")
	for id := 4; !provision.ended(); id++ {
		r.sql(fmt.Sprintf(`INSERT INTO notes (id) VALUES (%d)`, id))
	}
	r.succeeds(provision)
	restore()
	r.converges(allNotes)
}

func TestMySQLOverTLSWithASecuredKafka(t *testing.T) {
	t.Parallel()
	r := newMySQLRig(t, notesDDL, notesPolicy)
	r.sql(`ALTER USER ` + r.name + ` REQUIRE X509`)
	plain := r.env["LETHE_SOURCE_URL"]
	with := func(parameters string) { r.env["LETHE_SOURCE_URL"] = plain + "?" + parameters }
	client := "&ssl-cert=" + stack.TLSFile("client.crt") + "&ssl-key=" + stack.TLSFile("client.key")
	for parameters, want := range map[string]string{
		"ssl-mode=DISABLED": "Access denied", "ssl-mode=VERIFY_CA" + client: "authority that Lethe does not trust",
		"ssl-mode=VERIFY_IDENTITY" + client: "authority that Lethe does not trust", "tls=true": "a parameter that is not valid",
	} {
		with(parameters)
		require.Contains(t, r.refuses("preview", "notes"), want, parameters)
	}
	with("ssl-mode=VERIFY_IDENTITY&ssl-ca=" + stack.TLSFile("ca.crt") + client)
	r.lethe("preview", "notes")
	require.Contains(t, r.refuses("check"), "Kafka Connect refused", "Debezium must not connect with less")

	trust, keys := filepath.Join(r.dir, "trust.p12"), filepath.Join(r.dir, "keys.p12")
	for _, args := range [][]string{
		{"keytool", "-importcert", "-noprompt", "-file", stack.TLSFile("ca.crt"), "-keystore", trust, "-storepass", "hunter2"},
		{"openssl", "pkcs12", "-export", "-in", stack.TLSFile("client.crt"), "-inkey", stack.TLSFile("client.key"), "-out", keys, "-passout", "pass:hunter2"},
	} {
		said, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", said)
	}
	password := filepath.Join(r.dir, "password.properties")
	require.NoError(t, os.WriteFile(password, []byte("source=p@ss/"+r.name), 0o600))
	r.env["LETHE_CONNECT_SOURCE_PASSWORD_REF"] = "${file:" + password + ":source}"
	r.env["LETHE_CONNECT_SOURCE_URL"] = "mysql://" + hostOf(t, plain) + "?" +
		url.Values{"truststore": {trust}, "truststore-password": {"hunter2"}, "keystore": {keys}, "keystore-password": {"hunter2"}}.Encode()
	for name, value := range stack.SecureKafkaEnv() {
		r.env[name] = value
	}
	r.provision()
	r.sql(`UPDATE notes SET title = 'over TLS'`)
	r.converges(allNotes)
	config := string(r.connectAPI(http.MethodGet, "/connectors/"+r.connectors()[0]+"/config", ""))
	require.Contains(t, config, "SASL_SSL")
	require.Empty(t, found(config, []string{"p@ss", "PRIVATE KEY"}))
	require.Empty(t, found(r.lethe("render", "connectors").stdout+r.workerLog()+r.temporalText(), []string{"hunter2", "p@ss", r.env["LETHE_KAFKA_PASSWORD"]}))
}

func TestMySQLLosesInRandomSchemasWhatTheModelSays(t *testing.T) {
	t.Parallel()
	newMySQLRig(t, "DO 0", "").deleteInWorlds()
}

func TestMySQLFindsAndDeletesOnlyTheRightRows(t *testing.T) {
	t.Parallel()
	r := newMySQLRig(t, `CREATE TABLE folk (id bigint unsigned PRIMARY KEY, name varchar(9) CHARSET latin1, boss bigint unsigned NOT NULL, pal bigint unsigned,
			FOREIGN KEY (boss) REFERENCES folk (id), FOREIGN KEY (pal) REFERENCES folk (id));
		INSERT INTO folk VALUES (0, 'root', 0, NULL), (1, 'José', 0, NULL), (2, 'Jose', 1, 1), (18446744073709551615, 'max', 2, NULL);
		INSERT INTO folk WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i, 'other', 0, NULL FROM n;
		UPDATE folk SET pal = 2 WHERE id = 1;
		CREATE TRIGGER veto BEFORE DELETE ON folk FOR EACH ROW BEGIN IF OLD.id = 10 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'Ann must stay'; END IF; END`, "")
	from, err := pipeline.OpenSource(&config.Config{SourceURL: r.env["LETHE_SOURCE_URL"]})
	require.NoError(t, err)
	defer from.Close()
	catalog, err := from.Catalog(background)
	require.NoError(t, err)
	rows := func(column string, values ...string) source.Selection {
		s := source.Selection{Table: catalog.Table("folk"), Columns: []string{column}}
		for _, value := range values {
			s.Values = append(s.Values, []string{value})
		}
		return s
	}
	typed := func(column string, values ...string) (ids []string) {
		hits, err := from.Look(background, source.Lookup{Selection: rows(column, values...), Typed: true, Fields: []string{"id"}})
		require.NoError(t, err)
		for _, hit := range hits {
			ids = append(ids, fmt.Sprint(hit.Value, ":", *hit.Fields[0]))
		}
		return ids
	}
	require.Equal(t, []string{"1:1"}, typed("name", "' OR 1 -- ", "JOSÉ"))
	require.Equal(t, []string{"3:18446744073709551615"}, typed("id", "word", "1x", "18446744073709551616", "18446744073709551615"))
	require.Equal(t, []string{"4500:2"}, typed("id", append(slices.Repeat([]string{"5"}, 4500), "2")...))

	remove := func(ids ...string) error {
		return from.Edit(background, func(tx source.Editor) error { return tx.Delete(background, rows("id", ids...)) })
	}
	require.ErrorContains(t, remove("1", "2"), "the source refuses the delete")
	err = remove("10")
	require.True(t, fault.Permanent(err), "%v", err)
	require.NotContains(t, err.Error(), "Ann")

	// An index finds the rows, so one that the application has locked is no obstacle. That
	// holds too when the statistics are stale, and make a scan of the table look cheaper.
	r.sql(`ALTER TABLE folk STATS_AUTO_RECALC = 0; ANALYZE TABLE folk;
		UPDATE mysql.innodb_table_stats SET n_rows = 1, clustered_index_size = 1 WHERE database_name = DATABASE(); FLUSH TABLE folk`)
	other, err := r.mysql.Begin()
	require.NoError(t, err)
	defer func() { _ = other.Rollback() }()
	_, err = other.Exec(`UPDATE folk SET name = 'busy' WHERE id = 500`)
	require.NoError(t, err)
	require.NoError(t, remove("1", "2", "18446744073709551615"))
	require.Equal(t, "0", r.pg(`SELECT id FROM folk WHERE name <> 'other'`))
	err = remove("500")
	require.ErrorContains(t, err, "Lock wait timeout")
	require.False(t, fault.Permanent(err))
}
