package anonymizer

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/keys"
)

// keyholder names the person whose key encrypts a row.
type keyholder struct {
	link
	scheme denylist.Scheme
}

func (m *masker) encrypts() bool {
	return slices.ContainsFunc(m.columns, func(c column) bool { return c.keyed })
}

// holderOf returns the token of the person whose key r needs. A forgotten
// person must not get a new one.
func (m *masker) holderOf(r *row) (denylist.Token, bool) {
	k := m.keyholder
	if _, forgotten := m.listed(k.table, k.link, r); !r.present || forgotten {
		return denylist.Token{}, false
	}
	return m.token(k.table, k.link, k.scheme, r)
}

// loadKeys fetches the keys that a batch needs, and creates those that are
// missing. They are not kept between batches, so a destroyed key is gone at once.
func (s *session) loadKeys(ctx context.Context, fetches kgo.Fetches) error {
	s.guard.keys = map[denylist.Token]*keys.SubjectKey{}
	needed := map[*keyholder]map[denylist.Token]bool{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		stream := s.byTopic[p.Topic]
		if stream == nil || stream.keyholder == nil {
			return
		}
		if needed[stream.keyholder] == nil {
			needed[stream.keyholder] = map[denylist.Token]bool{}
		}
		for _, r := range p.Records {
			if r.Attrs.IsControl() || stream.decode(r.Value) != nil {
				continue // The masker will report it.
			}
			for _, row := range [2]*row{&stream.event.before, &stream.event.after} {
				if token, ok := stream.holderOf(row); ok {
					needed[stream.keyholder][token] = true
				}
			}
		}
	})
	for holder, set := range needed {
		for tokens := slices.Collect(maps.Keys(set)); len(tokens) > 0; {
			found, err := s.Ledger.SubjectKeys(ctx, tokens)
			if err != nil {
				return err
			}
			maps.Copy(s.guard.keys, found)
			if tokens = slices.DeleteFunc(tokens, func(t denylist.Token) bool { return found[t] != nil }); len(tokens) > 0 {
				if err := s.Ledger.CreateSubjectKeys(ctx, tokens, holder.scheme); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
