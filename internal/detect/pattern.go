package detect

import (
	"regexp"
	"sync"
)

// A pattern is compiled when it is first used. Compiling them all would be half of every command's start.
type pattern func() *regexp.Regexp

func lazily(expression string) pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

func (p pattern) MatchString(text string) bool { return p().MatchString(text) }
