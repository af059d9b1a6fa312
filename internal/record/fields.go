package record

// Fields numbers the members that a reader wants of one sort of object. Such objects repeat
// their order, so it remembers how the last one spelled each name, and tries that first.
// It serves one goroutine, and one object at a time.
type Fields struct {
	// Discover, if set, is asked each time about a name that has no index. It returns one, or -1.
	Discover func(name string) int

	index map[string]int
	count int
	// seen holds the last object's members, and next is the place of the one to come.
	seen []member
	next int
}

type member struct {
	// spelling runs from the brace or comma before the name to the colon after it.
	spelling string
	index    int
}

// maxSpelling and maxSeen bound what an odd object can make Fields hold.
const maxSpelling, maxSeen = 256, 4096

// NewFields returns the names, numbered from 0.
func NewFields(names ...string) Fields {
	var f Fields
	for _, name := range names {
		f.Add(name)
	}
	return f
}

// Add gives name the next index.
func (f *Fields) Add(name string) int {
	if f.index == nil {
		f.index = map[string]int{}
	}
	f.index[name], f.seen = f.count, f.seen[:0]
	f.count++
	return f.count - 1
}

// Index returns the index of name, or -1.
func (f *Fields) Index(name string) int {
	if i, ok := f.index[name]; ok {
		return i
	}
	return -1
}

// First enters an object, and returns the index of its first member, if it has one. That is -1 for a member that is not among f.
func (s *Scanner) First(f *Fields) (index int, more bool) {
	f.next = 0
	return s.Next(f)
}

// Next returns the index of the member after one whose value has been read, or leaves the object.
func (s *Scanner) Next(f *Fields) (index int, more bool) {
	if f.next < len(f.seen) {
		m := &f.seen[f.next]
		if end := s.at + len(m.spelling); end <= len(s.text) && string(s.text[s.at:end]) == m.spelling {
			s.at = end
			f.next++
			return m.index, true
		}
	}
	return s.unexpected(f)
}

func (s *Scanner) unexpected(f *Fields) (index int, more bool) {
	start, place := s.at, f.next
	name, more := s.member(place == 0)
	if !more {
		return -1, false
	}
	f.next++
	index, known := f.index[string(name)]
	switch {
	case !known && f.Discover != nil:
		return f.Discover(string(name)), true
	case !known:
		index = -1
	}
	if s.at-start <= maxSpelling && place <= min(len(f.seen), maxSeen) {
		if place == len(f.seen) {
			f.seen = append(f.seen, member{})
		}
		f.seen[place] = member{string(s.text[start:s.at]), index}
	}
	return index, true
}
