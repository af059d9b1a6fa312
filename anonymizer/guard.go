package anonymizer

import (
	"context"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/keys"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// A guard keeps forgotten people out of the clean topics. The maskers of one
// loop share it, and the loop writes its findings to the ledger before it commits.
type guard struct {
	list   denylist.List
	hasher *denylist.Hasher
	// salts holds every salt that the pipeline has had, by fingerprint.
	salts map[string]*secrets
	// keys holds the encryption keys of the people in the batch.
	keys map[denylist.Token]*keys.SubjectKey
	findings
}

// findings are what a batch's events showed about forgotten people.
type findings struct {
	entries  []ledger.Entry
	requests []ledger.Submission
	// moved holds the tables with a row that went from a forgotten person to someone else.
	moved map[string]bool
}

// A path is one table's [schema.Ownership], with the indexes of its columns.
type path struct {
	schema.Ownership
	direct, chained []link
}

type link struct {
	table   string
	columns []int
}

func newGuard(ctx context.Context, l *ledger.Ledger) (*guard, error) {
	salts, err := l.Salts(ctx)
	g := &guard{hasher: denylist.NewHasher(l.Keys), salts: map[string]*secrets{}}
	for fingerprint, salt := range salts {
		g.salts[fingerprint] = &secrets{salt: []byte(salt)}
	}
	return g, err
}

// begin readies the guard for a batch. state must have been read after the batch was.
func (g *guard) begin(ctx context.Context, l *ledger.Ledger, state ledger.State) error {
	g.findings, g.keys = findings{moved: map[string]bool{}}, map[denylist.Token]*keys.SubjectKey{}
	return l.SyncList(ctx, &g.list, state)
}

// newMasker returns a masker that is under the guard.
func (g *guard) newMasker(plan *schema.Plan, table *schema.Table) (*masker, error) {
	m, err := newMasker(table, string(g.salts[plan.Salt].salt))
	if err != nil {
		return nil, err
	}
	m.guard, m.scheme, m.unsafe = g, denylist.SchemeOf(plan, m.table), map[int]error{}
	compile := func(links []schema.Link) (compiled []link) {
		for _, l := range links {
			compiled = append(compiled, link{l.Table, m.indexes(l.Columns)})
		}
		return compiled
	}
	for _, subject := range plan.Subjects() {
		for _, o := range plan.Owned(subject) {
			if o.Table.Name == m.table.Name {
				m.paths = append(m.paths, path{o, compile(o.Direct), compile(o.Chained)})
			}
		}
	}
	if subject, column, ok := plan.Keyholder(m.table); ok && m.encrypts() {
		m.keyholder = &keyholder{link{subject, m.indexes([]string{column})}, denylist.SchemeOf(plan, plan.Table(subject))}
	}
	return m, nil
}

// token returns the token of the row of table that some columns of r name. It
// reports false if one of them is NULL or cannot be read.
func (m *masker) token(subject string, to link, scheme denylist.Scheme, r *row) (denylist.Token, bool) {
	if len(scheme.Rules) != len(to.columns) {
		return denylist.Token{}, false
	}
	h := m.guard.hasher
	h.Begin(subject, to.table)
	for i, index := range to.columns {
		if record.Null(r.values[index]) {
			return denylist.Token{}, false
		}
		text, ok := m.text(m.columns[index].Source, r.values[index])
		if !ok {
			return denylist.Token{}, false
		}
		// A key's rule has no option, and withholds nothing.
		if name := scheme.Rules[i].Name; name != schema.Passthrough {
			m.masked, _ = rules[name].mask(m.masked[:0], text, m.guard.salts[scheme.Salt])
			text = m.masked
		}
		h.Add(text)
	}
	return h.Sum(), true
}

// listed returns the token under which the row that r points to is on the list.
func (m *masker) listed(subject string, to link, r *row) (denylist.Token, bool) {
	for _, scheme := range m.guard.list.Schemes(to.table) {
		if token, ok := m.token(subject, to, scheme, r); ok && m.guard.list.Has(token) {
			return token, true
		}
	}
	return denylist.Token{}, false
}

func (m *masker) itself() link { return link{m.table.Name, m.key[:len(m.table.Key)]} }

// deciding returns the links that say whose r is, or none if it points to nobody.
func (p *path) deciding(r *row) []link {
	for _, links := range [2][]link{p.direct, p.chained} {
		for _, l := range links {
			if !record.Null(r.values[l.columns[0]]) {
				return links
			}
		}
	}
	return nil
}

// forgotten returns the listed row that makes r a forgotten person's. A row
// that points to nobody is so only if it is listed itself, as a person is.
func (m *masker) forgotten(p *path, r *row) (via denylist.Token, ok bool) {
	if !r.present {
		return via, false
	}
	links := p.deciding(r)
	if links == nil {
		return m.listed(p.Subject, m.itself(), r)
	}
	for _, l := range links {
		if via, ok = m.listed(p.Subject, l, r); ok {
			break
		}
	}
	return via, ok
}

// screen reports whether the event's row is a forgotten person's, and if so
// whether it was someone else's before the event.
func (m *masker) screen(r *row, at position) (hidden, taken bool) {
	if m.guard == nil || m.guard.list.Len() == 0 {
		return false, false
	}
	e := &m.event
	wasHidden := false
	for i := range m.paths {
		p := &m.paths[i]
		via, is := m.forgotten(p, r)
		former, was := via, is
		if e.op == 'u' && e.before.present && m.changed(m.markerFields) {
			former, was = m.forgotten(p, &e.before)
		} else if !is && p.Self() && at.oldKey != nil {
			former, was = m.forgotten(p, m.decodeOldKey(at.oldKey))
		}
		switch {
		case is && p.Parent && !p.Self():
			m.remember(p, r, via)
		case is:
		case was && p.deciding(r) == nil:
			// Neither a link set to NULL nor a person's new key makes the row anyone else's.
			is = true
			m.remember(p, r, former)
		case e.op != 'd' && !p.Self():
			m.release(p, r, was)
		}
		hidden, wasHidden = hidden || is, wasHidden || was
	}
	return hidden, hidden && !wasHidden
}

// remember lists a suppressed row, so that the rows which name only it are
// suppressed too. Those that arrived before it are left to a follow-up erasure.
func (m *masker) remember(p *path, r *row, via denylist.Token) {
	if _, known := m.listed(p.Subject, m.itself(), r); known {
		return
	}
	token, ok := m.token(p.Subject, m.itself(), m.scheme, r)
	if !ok {
		return
	}
	entry := ledger.Entry{Token: token, Via: via, SubjectTable: p.Subject, Table: m.table.Name, Scheme: m.scheme}
	if p.Parent {
		text, _ := m.storedText(&m.columns[m.key[0]], r.values[m.key[0]]) // token has read it.
		entry.Key = new(string(text))
	}
	g := m.guard
	g.list.Add(token)
	g.list.AddScheme(m.table.Name, m.scheme)
	g.entries = append(g.entries, entry)
}

// release unlists a row that has a present owner who is not forgotten. The rows
// that hang from it were erased or suppressed, and need a backfill.
func (m *masker) release(p *path, r *row, moved bool) {
	g := m.guard
	for p.Parent || moved {
		token, known := m.listed(p.Subject, m.itself(), r)
		if !known {
			break
		}
		g.list.Remove(token)
		g.entries, moved = append(g.entries, ledger.Entry{Token: token, Release: true}), true
	}
	if moved {
		g.moved[m.table.Name] = true
	}
}

// trigger asks for a person to be forgotten if the policy says that the event means that.
func (m *masker) trigger(r *row, at position) {
	var cause string
	switch {
	case m.guard == nil:
	case m.event.op == 'd':
		// A change of key comes as a delete too, and the person is still there.
		if m.table.ForgetOnDelete && !at.rekeyed {
			cause = "forget_on_delete"
		}
	case m.table.ForgetWhen != "":
		if set := r.values[m.fields.Index([]byte(m.table.ForgetWhen))]; !record.Null(set) && set[0] != 'f' {
			cause = "forget_when"
		}
	}
	if cause == "" {
		return
	}
	key, _ := m.text(m.columns[m.key[0]].Source, r.values[m.key[0]]) // The row has been emitted, so it has a key.
	m.guard.requests = append(m.guard.requests, ledger.Submission{
		Identifier:  ledger.Identifier{Table: m.table.Name, Value: string(key)},
		RequestedBy: "policy:" + cause, IdempotencyKey: m.table.Name + "\x00" + string(key),
	})
}
