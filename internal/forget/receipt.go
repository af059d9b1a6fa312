package forget

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/receipt"
	"github.com/lethe-cdc/lethe/schema"
)

const unasked = "Not changed, since the request did not ask for that."

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func (c *conclusion) receipt(r ledger.Request) receipt.Receipt {
	subject := c.plan.Table(r.Identifier.Table)
	var inClickHouse, inClean, inRaw, inSource, mentioning []receipt.Count
	remaining := c.remaining.of(r.Subjects)
	sourceCount := func(store, table string) receipt.Count {
		count := receipt.Count{Name: table, Found: r.Found[store][table], Remaining: remaining[store][table]}
		if r.DeleteSource {
			count.Removed = max(0, count.Found-count.Remaining)
		}
		return count
	}
	for _, o := range c.plan.Owned(subject.Name) {
		t := o.Table
		removed := func(name string, found int64) receipt.Count {
			return receipt.Count{Name: name, Found: found, Removed: found}
		}
		inClickHouse = append(inClickHouse, removed(c.plan.Pipeline+"."+t.Target, r.Found[receipt.ClickHouse][t.Name]))
		clean, raw := removed(t.CleanTopic, r.Found[receipt.CleanTopics][t.Name]), removed(t.RawTopic, c.Raw.To.Beyond(c.Raw.From, t.RawTopic))
		clean.Offsets, raw.Offsets = c.Clean.To[t.CleanTopic], c.Raw.To[t.RawTopic]
		inClean, inRaw = append(inClean, clean), append(inRaw, raw)
		if topic := t.Origin.Topic; c.Raw.To[topic] != nil {
			raw = removed(topic, c.Raw.To.Beyond(c.Raw.From, topic))
			raw.Offsets = c.Raw.To[topic]
			inRaw = append(inRaw, raw)
		}

		if o.Holds() {
			inSource = append(inSource, sourceCount(receipt.Source, t.Name))
		}
		if len(o.Mentions) > 0 {
			mentioning = append(mentioning, sourceCount(receipt.SourceMentions, t.Name))
		}
	}
	sourceMethod, mentionMethod := unasked, unasked
	if r.DeleteSource {
		sourceMethod = "Deleted, or detached or kept where the policy says so, in one transaction."
		mentionMethod = "Set to NULL, except in tables that are kept, in the same transaction."
	}
	rows, _ := c.partOutcomes(r.Found)
	keys := r.Found[receipt.EncryptionKeys]["ledger"]
	issued := receipt.Receipt{
		Pipeline: c.plan.Pipeline, CompletedAt: stamp(time.Now()), Rows: rows,
		Request: receipt.Asked{
			ID: r.ID, Table: subject.Name, IdentifiedBy: cmp.Or(r.Identifier.Column, strings.Join(subject.Key, ", ")), People: len(r.People),
			DeleteSource: r.DeleteSource, RequestedBy: r.RequestedBy, RequestedAt: stamp(r.CreatedAt),
		},
		Stores: []receipt.Store{{
			Name: receipt.ClickHouse, Unit: "row versions and delete markers", Counts: inClickHouse, ReadBackAt: stamp(c.clickHouseAt),
			Method:   "The parts that held them were rewritten without them. A row that was detached or unlinked got its new version first.",
			ReadBack: "A search of every version by the policy's links found none, and ClickHouse listed none of the replaced parts any more.",
		}, {
			Name: receipt.CleanTopics, Unit: "records", Counts: inClean, ReadBackAt: stamp(c.Clean.At),
			Method: "Tombstoned, then compacted until the tombstones were gone too.",
			ReadBack: "Every replica had compacted past the tombstones, and the delay before Kafka unlinks files had passed. " +
				"A scan of each partition up to the offsets given, by the policy's links, found none.",
		}, {
			Name: receipt.RawTopics, Unit: "records of anyone's, all of them masked by then", Counts: inRaw, ReadBackAt: stamp(c.Raw.At),
			Method:   "Rolled and trimmed.",
			ReadBack: "No replica was larger than the records from the offsets given onward, and the delay before Kafka unlinks files had passed.",
		}, {
			Name: receipt.EncryptionKeys, Unit: "keys", Counts: []receipt.Count{{Name: "ledger", Found: keys, Removed: keys}}, ReadBackAt: stamp(c.keysAt),
			Method: "Deleted.", ReadBack: "A query of the ledger found none.",
		}, {
			Name: receipt.Source, Unit: "rows", Counts: inSource, ReadBackAt: stamp(c.sourceAt),
			Method: sourceMethod, ReadBack: "Counted by the policy's links.",
		}},
		OutOfReach: c.gaps(subject, remaining),
	}
	if len(mentioning) > 0 {
		issued.Stores = append(issued.Stores, receipt.Store{
			Name: receipt.SourceMentions, Unit: "other people's rows", Counts: mentioning, ReadBackAt: stamp(c.sourceAt),
			Method: mentionMethod, ReadBack: "Counted by the policy's links.",
		})
	}
	return issued
}

func (c *conclusion) gaps(subject *schema.Table, remaining ledger.Found) (gaps []receipt.Gap) {
	add := func(what, detail string, names []string) {
		if len(names) > 0 {
			detail += " These are: " + strings.Join(names, ", ") + "."
		}
		gaps = append(gaps, receipt.Gap{What: what, Detail: detail})
	}
	sum := func(store string) (rows int) {
		for _, count := range remaining[store] {
			rows += int(count)
		}
		return rows
	}
	if remain := sum(receipt.Source); remain > 0 {
		add("The source", english.Plural(remain, "row of the person's remains", "rows of the person's remain")+
			" there. Their later changes pass through the raw topics, and are suppressed or detached from there on, unless they are kept.", nil)
	}
	if remain := sum(receipt.SourceMentions); remain > 0 {
		add("Mentions in the source", english.Plural(remain, "row of someone else's still points", "rows of other people's still point")+" to the person, or to their rows, there.", nil)
	}
	var untrimmed []string
	for _, o := range c.plan.Owned(subject.Name) {
		if topic := o.Table.Origin.Topic; topic != "" && c.Raw.To[topic] == nil {
			untrimmed = append(untrimmed, topic)
		}
	}
	if len(untrimmed) > 0 {
		add("Topics that Lethe does not own", "Those of connector "+c.plan.Connector()+" were not erased, and may hold the person's unmasked data.", untrimmed)
	}
	add("Write-ahead logs and backups", "Those of the source, ClickHouse, Kafka and the ledger, and disk blocks that are freed but not yet overwritten.", nil)
	add("Other consumers' copies", "Whatever else has read the topics or the tables, mirrors and tiered storage included.", nil)
	if len(c.readers) > 0 {
		add("Other consumer groups", "They have offsets in the topics.", c.readers)
	}
	if len(c.strays.Fed) > 0 {
		add("Tables fed from Lethe's", "Materialized views keep their own copies.", c.strays.Fed)
	}
	if c.strays.Detached+c.strays.Dropped > 0 {
		add("Detached parts and dropped tables", fmt.Sprintf("ClickHouse keeps %d detached parts and %d dropped tables of this database on disk.", c.strays.Detached, c.strays.Dropped), nil)
	}
	family := c.plan.Family(subject.Name)
	var unlinked, declared []string
	for _, t := range c.plan.Tables {
		if t.Impersonal {
			declared = append(declared, t.Name)
		} else if !slices.Contains(family, t.Name) {
			unlinked = append(unlinked, t.Name)
		}
	}
	if len(unlinked) > 0 {
		add("Tables with no link", "The policy does not link them to "+subject.Name+", so they were not searched.", unlinked)
	}
	if len(declared) > 0 {
		add("Tables declared not personal", "The policy says that they hold nobody's data, so they were not searched.", declared)
	}
	return gaps
}
