//go:build long

package tests

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
)

func TestNativeSinkCarriesEveryTypeExactlyInAvro(t *testing.T) {
	t.Parallel()
	requireExactTypes(t, (*rig).useAvro)
}

// keysOf returns the distinct keys of a table's rows in its clean topic.
func (r *rig) keysOf(table string) map[string]bool {
	keys := map[string]bool{}
	for _, record := range r.records(r.cleanTopic(table)) {
		if record.Value != nil {
			keys[string(record.Key)] = true
		}
	}
	return keys
}

func TestFormatChangesAndSchemasEvolve(t *testing.T) {
	t.Parallel()
	r := newItemsRig(t)
	r.useKafkaEngine()
	registry := r.useRegistry()
	subject := r.cleanTopic("items") + "-value"
	r.provision()
	require.Equal(t, "{", r.firstBytes())

	// The new sink meets a record that was left in the old format.
	r.lethe("pause")
	left := r.records(r.cleanTopic("items"))[0]
	r.produce(left.Topic, string(left.Value))
	r.env["LETHE_FORMAT"] = "avro"
	require.Contains(t, r.lethe("plan").stdout, "~ items: format json becomes avro\n    items needs: backfill and erase the old values")
	r.restartWorker()
	provisioning := r.start("provision")
	r.eventually("the new plan is in force", func() error {
		return expect(strings.Contains(provisioning.stdout.String()+provisioning.stderr.String(), "ok  pipeline"), "not yet")
	})
	r.lethe("resume")
	r.succeeds(provisioning)
	r.requireWell(itemsAsTheyAre)
	require.Equal(t, "\x00", r.firstBytes())
	require.Contains(t, r.workerLog(), standIn)
	keys := r.keysOf("items")
	require.Len(t, keys, 2)

	r.sql(`ALTER TABLE items ADD price numeric(5, 2) DEFAULT 1.5`)
	want := expected{"items": `SELECT * FROM items`}
	registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		refuse := strings.HasPrefix(request.URL.Path, "/compatibility/subjects/"+subject)
		if refuse {
			_, _ = w.Write([]byte(`{"is_compatible":false}`))
		}
		return refuse
	})
	require.Contains(t, r.refuses("provision"), "refuses the new schema of "+subject+" as incompatible")
	registry.ClearInterceptors()
	r.provision()
	r.requireWell(want)
	require.Equal(t, keys, r.keysOf("items"), "a key's bytes must outlast its value's schema")
	second, exists := registry.GetSchema(subject, 2)
	require.True(t, exists)
	require.Contains(t, second.Schema.Schema, `"name":"price"`)

	r.env["LETHE_FORMAT"] = "json"
	r.restartWorker()
	r.provision()
	r.requireWell(want)
	require.Equal(t, "{", r.firstBytes())
	r.lethe("teardown", "--yes")
	require.False(t, registry.SubjectExists(subject))
}

func TestALostRegistryStopsNoErasureAndIsFilledAgain(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	registry := r.useRegistry()
	r.env["LETHE_FORMAT"] = "avro"
	r.provision()
	ann := r.plant(annID)
	r.requireOnDisk(ann)
	registry.Reset()
	r.awaitProblem("the schema registry has lost the schemas")
	r.restartWorker()
	r.forget(ann.key)
	r.requireGone(ann)

	// Someone else now has the first id, so each of Lethe's schemas gets the id of another.
	_, _, err := registry.RegisterSchema("other", sr.Schema{Schema: `"string"`})
	require.NoError(t, err)
	r.provision()
	r.requireWell(shopWithout(annID))
	require.Len(t, r.keysOf("customers"), 20)
	key, _ := registry.GetSchema(r.cleanTopic("customers")+"-key", 1)
	for written := range r.keysOf("customers") {
		require.True(t, bytes.HasPrefix([]byte(written), []byte{0, 0, 0, 0, byte(key.ID)}), "%x", written)
	}
}

func TestRegistryBehindALogin(t *testing.T) {
	t.Parallel()
	const password = "planted p@ss/word"
	r := newItemsRig(t)
	r.useAvro()
	open := r.env["LETHE_SCHEMA_REGISTRY_URL"]
	guarded := guardHTTP(t, hostOf(t, open), "Basic "+base64.StdEncoding.EncodeToString([]byte("lethe:"+password)), false)
	r.env["LETHE_SCHEMA_REGISTRY_URL"] = "https://lethe@" + guarded + "/" + r.name
	r.env["LETHE_SCHEMA_REGISTRY_PASSWORD_FILE"] = r.writeFile("registry", password+"\n")
	said := r.refuses("check")
	require.Contains(t, said, "LETHE_SCHEMA_REGISTRY_TLS_CA")
	for part, file := range map[string]string{"CA": "ca.crt", "CERT": "client.crt", "KEY": "client.key"} {
		r.env["LETHE_SCHEMA_REGISTRY_TLS_"+part] = stack.TLSFile(file)
	}
	wrong := r.refuses("check", "--schema-registry-password", "planted-wrong")
	require.Contains(t, wrong, "the schema registry refused with status 401")

	r.useKafkaEngine()
	require.Contains(t, r.refuses("check"), "ClickHouse cannot log in to the schema registry")
	require.Contains(t, r.refuses("check", "--clickhouse-schema-registry-url", changeURL(t, open, url.UserPassword("u", "p"))), "without a login")
	said += wrong + r.lethe("render", "sql").stdout
	r.env["LETHE_CLICKHOUSE_SCHEMA_REGISTRY_URL"] = open
	r.provision()
	r.requireWell(itemsAsTheyAre)
	require.NotContains(t, said+r.workerLog()+r.clickHouseLogs()+r.temporalText()+r.ledgerText(), "planted")
}
