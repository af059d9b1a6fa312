// Package rowkey writes a key of any number of columns as one text. Each form of
// a key of one column is that column's own text.
package rowkey

import (
	"encoding/csv"
	"strings"
)

// Separator stands between the columns of a joined key. The denylist's tokens depend on it.
const Separator = "\x00"

// Join returns the form in which Lethe compares and stores a key.
func Join(texts []string) string { return strings.Join(texts, Separator) }

// Split reverses Join for a key of so many columns. The result always has that many texts.
func Split(key string, columns int) []string {
	texts := strings.SplitN(key, Separator, columns)
	return append(texts, make([]string, columns-len(texts))...)
}

// Of joins the texts that there are. It reports false if one is NULL.
func Of(texts []*string) (string, bool) {
	parts := make([]string, len(texts))
	for i, text := range texts {
		if text == nil {
			return "", false
		}
		parts[i] = *text
	}
	return Join(parts), true
}

// Spell returns the form in which a person writes a key: a line of CSV, such as 7,42.
func Spell(texts []string) string {
	if len(texts) == 1 {
		return texts[0]
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{texts}) // A builder takes everything.
	return strings.TrimSuffix(line.String(), "\n")
}

// Parse reverses Spell. It reports false unless there are so many columns.
func Parse(spelled string, columns int) ([]string, bool) {
	if columns == 1 {
		return []string{spelled}, true
	}
	reader := csv.NewReader(strings.NewReader(spelled))
	reader.FieldsPerRecord, reader.TrimLeadingSpace = columns, true
	lines, err := reader.ReadAll()
	if err != nil || len(lines) != 1 {
		return nil, false
	}
	return lines[0], true
}
