package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"gopkg.in/yaml.v3"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/suggest"
)

const defaultFile = "lethe.yaml"

func fileKey(flag string) string { return strings.ReplaceAll(flag, "-", "_") }

// Load fills each setting that no flag gave, from its variable or else from
// the file. flags must come from c.Flags and have been parsed.
func (c *Config) Load(flags *pflag.FlagSet, getenv func(string) string) error {
	var problems fault.List
	flags.VisitAll(func(f *pflag.Flag) {
		if value := getenv(Variable(f.Name)); value != "" {
			fill(f, value, Variable(f.Name), &problems)
		}
	})
	problems.Include(c.loadFile(flags), "mend the file")
	return problems.Err()
}

// fill sets f unless a source of higher rank has. The error leaves the value
// out, since it may be a secret in the wrong place.
func fill(f *pflag.Flag, value, origin string, problems *fault.List) {
	if f.Changed {
		return
	}
	f.Changed = true
	if f.Value.Set(value) != nil {
		problems.Add("write it like "+f.DefValue, "%s is not a valid %s", origin, f.Value.Type())
	}
}

func (c *Config) loadFile(flags *pflag.FlagSet) error {
	text, err := os.ReadFile(c.File)
	if errors.Is(err, fs.ErrNotExist) && !flags.Lookup("config").Changed {
		return nil
	}
	if err != nil {
		return fault.New("check --config or LETHE_CONFIG", "read the settings: %v", err)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if len(document.Content) == 0 {
		return nil
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return fault.New("write one `key: value` a line", "%s:%d: these are not settings", c.File, root.Line)
	}

	var keys []string
	byKey := map[string]*pflag.Flag{}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "config" {
			keys = append(keys, fileKey(f.Name))
			byKey[fileKey(f.Name)] = f
		}
	})
	var problems fault.List
	seen := map[string]bool{}
	for i := 0; i < len(root.Content); i += 2 {
		key, node := root.Content[i].Value, root.Content[i+1]
		at := fmt.Sprintf("%s:%d", c.File, root.Content[i].Line)
		var one string
		var many []string
		switch f := byKey[key]; {
		case f == nil:
			problems.Add(suggest.For(key, keys), "%s: unknown setting %q", at, key)
		case seen[key]:
			problems.Add("keep one of them", "%s: %s is set twice", at, key)
		case node.Decode(&one) == nil:
			fill(f, one, at+": "+key, &problems)
		case f.Value.Type() == "stringSlice" && node.Decode(&many) == nil:
			fill(f, strings.Join(many, ","), at+": "+key, &problems)
		default:
			problems.Add("write it as `"+key+": value`", "%s: %s takes a single value", at, key)
		}
		seen[key] = true
	}
	return problems.Err()
}
