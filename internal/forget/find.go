package forget

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// owners says whose rows are, by table and masked key. It has the people
// themselves, and those of their rows that others point to.
type owners map[string]map[string][]denylist.Token

// add reports whether it has learned something.
func (w owners) add(table, key string, people ...denylist.Token) bool {
	if w[table] == nil {
		w[table] = map[string][]denylist.Token{}
	}
	before := len(w[table][key])
	w[table][key] = union(w[table][key], people)
	return len(w[table][key]) > before
}

func union(tokens, more []denylist.Token) []denylist.Token {
	for _, token := range more {
		if !slices.Contains(tokens, token) {
			tokens = append(slices.Clip(tokens), token)
		}
	}
	return tokens
}

func (s *Service) seedsOf(table string, people []ledger.Person) owners {
	seeds := owners{}
	for _, p := range people {
		seeds.add(table, p.Key, s.token(table, p))
	}
	return seeds
}

func linkColumns(links []schema.Link) []string {
	columns := make([]string, len(links))
	for i, link := range links {
		columns[i] = link.Column()
	}
	return columns
}

// deciding returns the indexes of the links that say whose a row is, given the
// values of o.Links(). For a person's own row, the value is their key.
func deciding(o schema.Ownership, values []*string) (indexes []int) {
	for i, value := range values {
		if i == len(o.Direct) && len(indexes) > 0 {
			break
		}
		if value != nil {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// A judge says whose a table's clean records are, be they from a topic or from ClickHouse.
type judge struct {
	schema.Ownership
	owners owners
	links  []schema.Link
	// fields are the key, the version, the delete flag, and the links that are not in the key.
	fields  []string
	reader  *record.Reader
	linkAt  []int
	values  []*string
	scratch []byte
}

func newJudge(o schema.Ownership, w owners) *judge {
	j := &judge{Ownership: o, owners: w, links: o.Links(), fields: slices.Concat(o.Table.Key, []string{schema.FieldVersion, schema.FieldDeleted})}
	for _, name := range linkColumns(j.links) {
		if !slices.Contains(j.fields, name) {
			j.fields = append(j.fields, name)
		}
		j.linkAt = append(j.linkAt, slices.Index(j.fields, name))
	}
	j.reader, j.values = record.NewReader(j.fields), make([]*string, len(j.links))
	return j
}

// A verdict is what one record says.
type verdict struct {
	version uint64
	deleted bool
	// people are those of the owners whose record it is. via names the row through which.
	people           []denylist.Token
	viaTable, viaKey string
	// silent says that it is a delete marker that does not say whose the row was.
	silent bool
	// key holds the JSON of the key's columns, good until the next verdict.
	key [][]byte
}

func (j *judge) judge(value []byte) (v verdict, err error) {
	raw, err := j.reader.Read(value)
	keys := len(j.Table.Key)
	if err != nil || slices.ContainsFunc(raw[:keys+2], record.Null) {
		return v, record.ErrMalformed
	}
	v.key, v.deleted = raw[:keys], raw[keys+1][0] == '1'
	v.version, _ = strconv.ParseUint(string(raw[keys]), 10, 64) // The sink has quarantined a record with no version.
	v.silent = v.deleted
	for i, at := range j.linkAt {
		if j.values[i] = nil; !record.Null(raw[at]) {
			j.values[i] = new(string(record.Text(&j.scratch, raw[at])))
			// ClickHouse stores a zero for what a bare marker lacks.
			v.silent = v.silent && strings.Trim(*j.values[i], "0-") == ""
		}
	}
	for _, i := range deciding(j.Ownership, j.values) {
		if people := j.owners[j.links[i].Table][*j.values[i]]; people != nil && !v.silent {
			v.people, v.viaTable, v.viaKey = union(v.people, people), j.links[i].Table, *j.values[i]
		}
	}
	// A marker for a row that went to a forgotten person still shows its former owner.
	if j.Self() || v.deleted && j.Parent {
		if people := j.owners[j.Table.Name][string(record.Text(&j.scratch, raw[0]))]; people != nil {
			v.people, v.silent = union(v.people, people), false
		}
	}
	return v, nil
}

// holdings are some people's rows in ClickHouse.
type holdings struct {
	owners owners
	// counts holds the number of stored versions, by person and table.
	counts map[denylist.Token]map[string]int64
	tables []tableHoldings
	// parents are the rows that others point to, which were not among the seeds.
	parents []ledger.Entry
}

type tableHoldings struct {
	schema.Ownership
	// doomed lists, by key and version, what must go. theirs leaves out the older
	// versions from when a row was someone else's, which go only so that it cannot fall back to them.
	doomed, theirs *warehouse.Block
}

func (h *holdings) empty() bool {
	return !slices.ContainsFunc(h.tables, func(t tableHoldings) bool { return t.doomed.Rows() > 0 })
}

// hiddenToo shows the rows that a lightweight DELETE has hidden and left on disk.
const hiddenToo = "SETTINGS apply_deleted_mask = 0"

// find returns every version and delete marker of the rows that hang from the seeds.
//
// A row is whose its latest version says. If that is one of the people, all its
// versions go, and so do the rows that point to it. If it is someone else, only
// the versions up to the last that was theirs go.
func (s *Service) find(ctx context.Context, subject string, seeds owners) (*holdings, error) {
	h := &holdings{owners: seeds, counts: map[denylist.Token]map[string]int64{}}
	for _, o := range s.plan.Owned(subject) {
		j := newJudge(o, seeds)
		rows := map[string][]verdict{}
		err := s.Warehouse.Select(ctx, j.query(s.plan), func(value []byte) error {
			v, err := j.judge(value)
			if err == nil {
				key := string(record.Object(o.Table.Key, v.key))
				v.key = [][]byte{slices.Clone(v.key[0])}
				rows[key] = append(rows[key], v)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		fields := append(o.Table.Pick(o.Table.Key), schema.Column{Name: schema.FieldVersion, Stored: schema.Type{Kind: schema.UInt64}})
		t := tableHoldings{o, warehouse.NewBlock(fields), warehouse.NewBlock(fields)}
		for key, versions := range rows {
			if err := s.claim(h, t, key, versions); err != nil {
				return nil, err
			}
		}
		h.tables = append(h.tables, t)
	}
	return h, nil
}

// query asks for all versions of each row that has a version which points to an owner's row.
func (j *judge) query(plan *schema.Plan) warehouse.Query {
	q := warehouse.Query{Table: j.Table, Fields: j.fields, Sets: map[string]*warehouse.Block{}, Tail: hiddenToo}
	var conditions []string
	point := func(column, table string) {
		set, target := fmt.Sprint("_lethe_owners", len(conditions)), plan.Table(table)
		q.Sets[set] = warehouse.SetOf(target.Column(target.Key[0]).Stored, maps.Keys(j.owners[table]))
		conditions = append(conditions, schema.Quote(column)+" IN "+set)
	}
	if j.Parent || j.Self() {
		point(j.Table.Key[0], j.Table.Name)
	}
	for _, link := range j.links {
		point(link.Column(), link.Table)
	}
	if q.Where = strings.Join(conditions, " OR "); !j.Self() {
		key := schema.QuoteList(j.Table.Key)
		q.Where = "(" + key + ") IN (SELECT " + key + " FROM " + schema.Quote(plan.Pipeline, j.Table.Target) + " WHERE " + q.Where + ")"
	}
	return q
}

// claim adds what must go of one row.
func (s *Service) claim(h *holdings, t tableHoldings, key string, versions []verdict) error {
	slices.SortFunc(versions, func(a, b verdict) int { return cmp.Compare(b.version, a.version) })
	// A replay leaves the same version twice until the parts merge.
	versions = slices.CompactFunc(versions, func(a, b verdict) bool { return a.version == b.version })
	var latest verdict
	if i := slices.IndexFunc(versions, func(v verdict) bool { return !v.silent }); i >= 0 {
		latest = versions[i]
	}
	// Whatever is older than a version that goes must go too, or the row could fall back to it.
	people := latest.people
	for _, v := range versions {
		if people = union(people, v.people); len(people) == 0 {
			continue
		}
		row := fmt.Appendf(nil, `%s,%q:%d}`, key[:len(key)-1], schema.FieldVersion, v.version)
		if err := t.doomed.Append(row, nil); err != nil {
			return err
		}
		if len(v.people) > 0 {
			_ = t.theirs.Append(row, nil) // doomed has taken the same row.
		}
		for _, person := range people {
			if h.counts[person] == nil {
				h.counts[person] = map[string]int64{}
			}
			h.counts[person][t.Table.Name]++
		}
	}
	if !t.Parent || latest.viaTable == "" {
		return nil
	}
	var scratch []byte
	if text := string(record.Text(&scratch, latest.key[0])); h.owners.add(t.Table.Name, text, latest.people...) {
		h.parents = append(h.parents, ledger.Entry{
			Token: s.hasher.Token(t.Subject, t.Table.Name, text), Via: s.hasher.Token(t.Subject, latest.viaTable, latest.viaKey),
			SubjectTable: t.Subject, Table: t.Table.Name, Scheme: s.scheme(t.Table.Name), Key: &text, Claimed: true,
		})
	}
	return nil
}
