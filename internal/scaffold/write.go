package scaffold

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lethe-cdc/lethe/internal/detect"
)

const preamble = `# What Lethe copies, and what it hides on the way.
#
# "lethe init" guessed this from the names of the columns and a sample of rows.
# It can be wrong both ways. Read every passthrough, and every line marked REVIEW.
#
#   passthrough    Copy the value as it is.
#   drop           Leave the column out. Whatever was in doubt is dropped.
#   hmac           Replace the value with a code. Equal values give equal codes.
#   {hmac: email}  The same, whatever the spelling. Also {hmac: phone}.
#   {date: year}   Keep only the year. Also month or day.
#   {bucket: 10}   Round down to a multiple of 10.
#   {redact: 4}    Keep only the last 4 characters.
#   ip             Keep only the network.
#
# "subject" marks a table of people, who can ask to be forgotten. "belongs_to"
# says which column makes a row theirs, so that it is erased with them.
# docs/policy.md has the other rules.

# Whoever knows the salt can test a guess against the codes, so it stays out of
# this file. Make one with "openssl rand -hex 32", keep it with your other
# secrets, and set this variable to it wherever Lethe runs.
salt: ${` + SaltVariable + `}

# Every column needs a rule.
strict: true

tables:
`

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)

// keywords are what some YAML reader takes for other than text.
var keywords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

// quoted writes a name so that it stays text, on one line. YAML has all of Go's escapes.
func quoted(name string) string {
	if plainName.MatchString(name) && !slices.Contains(keywords, strings.ToLower(name)) {
		return name
	}
	return strconv.Quote(name)
}

type writer struct{ bytes.Buffer }

// commentColumn is where a comment starts, unless its line is longer.
const commentColumn = 40

// line writes an entry at a depth, and a comment. Either may be empty.
func (w *writer) line(depth int, entry, comment string) {
	text := strings.Repeat("  ", depth) + entry
	if entry != "" && comment != "" {
		text = fmt.Sprintf("%-*s ", commentColumn-1, text)
	}
	if comment != "" {
		// A type's name may hold a line break, which would end the comment.
		text += "# " + strings.Join(strings.FieldsFunc(comment, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
	}
	w.WriteString(text + "\n")
}

func write(tables []*table) []byte {
	var w writer
	w.WriteString(preamble)
	for i, t := range tables {
		if i > 0 {
			w.WriteByte('\n')
		}
		if t.leftOut != "" {
			w.line(1, "", "Left out: "+t.leftOut+".")
			w.line(1, "", quoted(t.name())+":")
			continue
		}
		w.line(1, quoted(t.name())+":", "")
		w.ownership(t)
		w.line(2, "fields:", "")
		for _, c := range t.columns {
			w.column(c)
		}
	}
	return w.Bytes()
}

func (w *writer) ownership(t *table) {
	switch {
	case t.subject != "":
		w.line(2, "subject: true", "REVIEW: "+t.subject)
	case len(t.links) == 0 && t.holds(detect.Name, detect.Email, detect.Phone, detect.Address, detect.Birth, detect.IP, detect.Card, detect.Account, detect.Document):
		w.line(2, "", "REVIEW: this seems to hold personal data, but belongs to nobody, so forgetting will not reach it.")
	}
	if len(t.links) > 0 {
		w.line(2, "belongs_to:", "")
	}
	for _, r := range t.links {
		w.line(3, quoted(r.column.Name)+": "+quoted(r.parent.name()), "REVIEW: from a foreign key; these rows are erased with that one")
	}
	for _, r := range t.doubts {
		w.line(2, "", "REVIEW: "+quoted(r.column.Name)+" points to "+quoted(r.parent.name())+", but the rows may not be theirs, so it is not a belongs_to.")
	}
}

func (w *writer) column(c *column) {
	if c.rule != json {
		w.line(3, quoted(c.Name)+": "+c.rule, c.Reason)
		return
	}
	w.line(3, quoted(c.Name)+":", "")
	w.line(4, json+":", c.Reason)
	for _, p := range c.paths {
		w.line(5, quoted(p.Name)+": "+ruleFor(p.Category, p.Kind), p.Reason)
	}
}
