package anonymizer

import (
	"context"
	"slices"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/keys"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/internal/rowkey"
	"github.com/lethe-cdc/lethe/schema"
)

// A guard keeps forgotten people out of the clean topics. The maskers of one
// lane share it, and the loop writes its findings to the ledger before it commits.
type guard struct {
	// stored is the ledger's list, which other guards may be reading too, and list is that with this batch's findings.
	stored *denylist.List
	list   denylist.Draft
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
	// moved holds the tables with a row that went from a forgotten person to someone else,
	// and whether that row needs a backfill as well as those that hang from it.
	moved map[string]bool
}

func newGuard(ctx context.Context, l *ledger.Ledger, stored *denylist.List) (*guard, error) {
	salts, err := l.Salts(ctx)
	g := &guard{stored: stored, hasher: denylist.NewHasher(l.Keys), salts: map[string]*secrets{}}
	for fingerprint, salt := range salts {
		g.salts[fingerprint] = &secrets{salt: []byte(salt)}
	}
	return g, err
}

// begin readies the guard for a batch. The stored list must have been read after the batch was.
func (g *guard) begin() {
	g.list, g.findings, g.keys = g.stored.Draft(), findings{moved: map[string]bool{}}, map[denylist.Token]*keys.SubjectKey{}
}

// newMasker returns a masker that is under the guard.
func (g *guard) newMasker(plan *schema.Plan, table *schema.Table) (*masker, error) {
	m, err := newMasker(table, string(g.salts[plan.Salt].salt))
	if err != nil {
		return nil, err
	}
	m.guard, m.scheme, m.unsafe = g, denylist.SchemeOf(plan, m.table), map[int]error{}
	for _, o := range plan.Ownerships(table.Name) {
		m.paths = append(m.paths, path{
			Ownership: o, direct: m.compile(plan, o.Direct), chained: m.compile(plan, o.Chained), mentions: m.compile(plan, o.Mentions),
			severed: m.compile(plan, plan.Severed(o)), owns: m.compile(plan, table.LinksOf(schema.Owns)),
		})
	}
	for _, l := range m.compile(plan, table.LinksOf(schema.Owns)) {
		for _, o := range plan.Ownerships(l.table) {
			// A row that belongs to a forgotten person stays theirs, whoever uses it, and the list does not say why a row is on it.
			if len(o.Links()) == 0 {
				m.uses = append(m.uses, use{o.Subject, l})
			}
		}
	}
	m.personal = slices.DeleteFunc(m.indexes(table.Masked()), func(i int) bool { return i < 0 })
	if holder, ok := plan.Keyholder(m.table); ok && m.encrypts() {
		m.keyholder = &m.compile(plan, []schema.Link{holder})[0]
	}
	return m, nil
}

// token returns the token of the row that a link of r points to. It reports
// false if the link does not apply, or cannot be read.
func (m *masker) token(subject string, to link, scheme denylist.Scheme, r *row) (denylist.Token, bool) {
	if len(scheme.Rules) != len(to.columns) || !m.applies(to, r) {
		return denylist.Token{}, false
	}
	h := m.guard.hasher
	h.Begin(subject, to.table)
	for i, index := range to.columns {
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

// entry returns the entry for the row that r points to, which is a thing of the listed row via.
func (m *masker) entry(p *path, to link, r *row, via denylist.Token, tentative bool) (ledger.Entry, bool) {
	subject := p.Subject
	if tentative {
		subject = denylist.Claimant(subject)
	}
	token, ok := m.token(subject, to, to.scheme, r)
	entry := ledger.Entry{Token: token, Via: via, SubjectTable: p.Subject, Table: to.table, Scheme: to.scheme, Tentative: tentative}
	if ok && (p.Parent || tentative) {
		texts := make([]string, len(to.columns))
		for n, i := range to.columns {
			text, _ := m.storedText(&m.columns[i], r.values[i]) // token has read it.
			texts[n] = string(text)
		}
		entry.Key = new(rowkey.Join(texts))
	}
	return entry, ok
}

// remember lists a person's row, so that the rows which name only it are known to be
// theirs too. Those that arrived before it are left to a follow-up erasure.
func (m *masker) remember(p *path, r *row, via denylist.Token) {
	if _, known := m.listed(p.Subject, m.itself(), r); known {
		return
	}
	if entry, ok := m.entry(p, m.itself(), r, via, false); ok {
		g := m.guard
		g.list.Add(entry.Token, m.table.Name, m.scheme)
		g.entries = append(g.entries, entry)
	}
}

// claim asks the follow-up erasure about the rows that a person's row has come to
// own. Only the source can say whether something else uses them.
func (m *masker) claim(p *path, r *row, via denylist.Token) {
	for _, l := range p.owns {
		if _, known := m.listed(p.Subject, l, r); !known {
			if entry, ok := m.entry(p, l, r, via, true); ok {
				m.guard.entries = append(m.guard.entries, entry)
			}
		}
	}
}

// release unlists the row that r points to, since someone who is not forgotten
// has it now, and reports whether it was listed.
func (m *masker) release(subject string, to link, r *row) (released bool) {
	g := m.guard
	for {
		token, known := m.listed(subject, to, r)
		if !known {
			return released
		}
		g.list.Remove(token)
		g.entries, released = append(g.entries, ledger.Entry{Token: token, Release: true}), true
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
		if set := r.values[m.fields.Index(m.table.ForgetWhen)]; !record.Null(set) && set[0] != 'f' {
			cause = "forget_when"
		}
	}
	if cause == "" {
		return
	}
	var texts []string
	for _, i := range m.itself().columns {
		text, _ := m.text(m.columns[i].Source, r.values[i]) // The row has been emitted, so it has a key.
		texts = append(texts, string(text))
	}
	key := rowkey.Spell(texts)
	m.guard.requests = append(m.guard.requests, ledger.Submission{
		Identifier:  ledger.Identifier{Table: m.table.Name, Value: key},
		RequestedBy: ledger.ByPolicy + cause, IdempotencyKey: m.table.Name + "\x00" + key,
	})
}
