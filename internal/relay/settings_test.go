package relay

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/schema"
)

func TestDeletesUnderOldAndNewOptionNames(t *testing.T) {
	for _, c := range []struct {
		options string
		modern  bool
		want    string
	}{
		{"delete.handling.mode=rewrite", false, "rewritten"},
		{"delete.handling.mode=rewrite drop.tombstones=false", false, "rewritten"},
		{"delete.handling.mode=none", false, "tombstones"},
		{"drop.tombstones=false", false, "tombstones"},
		{"", false, "lost"},
		{"delete.handling.mode=drop delete.tombstone.handling.mode=REWRITE", false, "rewritten"},
		{"delete.tombstone.handling.mode=rewrite-with-tombstone", true, "rewritten"},
		{"delete.tombstone.handling.mode=drop", true, "lost"},
		{"delete.handling.mode=rewrite", true, "tombstones"},
		{"", true, "tombstones"},
	} {
		s := settings{config: connectors.Config{}, flattener: "t.", modern: c.modern}
		for option := range strings.FieldsSeq(c.options) {
			name, value, _ := strings.Cut(option, "=")
			s.config["t."+name] = value
		}
		got := "rewritten"
		if upstream, deletes := s.upstream("c"); !deletes {
			got = "lost"
		} else if upstream.Tombstones {
			got = "tombstones"
		}
		require.Equal(t, c.want, got, "%+v", c)
	}
}

func TestTheKeyIsAsDebeziumReadsMessageKeyColumns(t *testing.T) {
	table := &schema.Table{Source: schema.TableName{Table: "orders"}, SourceKey: []string{"id"}, Columns: []schema.Column{{Name: "id"}, {Name: "status"}}}
	for setting, want := range map[string]string{
		"": "id", "inventory.orders:id,status": "id status", "inventory.orders:status; (.*).ORDERS:id": "status id",
		"inventory.order:status": "id", "inventory.orders:state": "id",
	} {
		s := settings{config: connectors.Config{"message.key.columns": setting}, database: "inventory"}
		require.Equal(t, strings.Fields(want), s.key(table), setting)
	}
}
