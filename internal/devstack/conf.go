package devstack

import (
	"bytes"
	"embed"
	"fmt"
	"path/filepath"
	"strings"
	"text/template"
	"unicode/utf16"
)

//go:embed conf
var confFiles embed.FS

var confTemplates = template.Must(template.New("").
	Option("missingkey=error").
	Funcs(template.FuncMap{"property": escapeProperty}).
	ParseFS(confFiles, "conf/*"))

// writeConf renders the template conf/name into the stack's conf folder, and
// returns the file's path.
func (s *Stack) writeConf(name string, values map[string]string) (string, error) {
	var b bytes.Buffer
	if err := confTemplates.ExecuteTemplate(&b, name, values); err != nil {
		return "", err
	}
	path := filepath.Join(s.dir, "conf", name)
	return path, writeFile(path, b.Bytes())
}

// escapeProperty makes s a value for a Java properties file, which is read as
// Latin-1 with backslash escapes.
func escapeProperty(s string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		if unit < ' ' || unit > '~' || unit == '\\' {
			fmt.Fprintf(&b, `\u%04x`, unit)
		} else {
			b.WriteByte(byte(unit))
		}
	}
	return b.String()
}
