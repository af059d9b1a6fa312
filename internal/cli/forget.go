package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/forget"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/receipt"
	"github.com/lethe-cdc/lethe/starter"
)

type forgetOptions struct {
	who
	wait, dryRun, yes, deleteSource, allMatches, lift, asJSON bool
	reason                                                    string
}

func (a *app) forgetCommand() *cobra.Command {
	var o forgetOptions
	command := &cobra.Command{
		Use:   "forget [KEY]",
		Short: "Erase a person from Kafka and ClickHouse, and get a receipt",
		Example: "  lethe forget 42 --wait\n  lethe forget --by email=ann@example.com --dry-run\n" +
			"  lethe forget --by email --from-file leavers.txt --yes\n  lethe forget --lift 42 --reason mistake",
		PreRunE: func(*cobra.Command, []string) error { return o.check() },
		RunE: a.withPipeline(func(ctx context.Context, p *pipeline.Pipeline) error {
			service, err := forget.Open(ctx, p)
			if err != nil {
				return err
			}
			ids, err := o.identifiers(service, a.in)
			if err != nil {
				return err
			}
			if o.lift {
				return a.lift(ctx, service, ids[0], o)
			}
			return a.forget(ctx, service, ids, o)
		}),
	}
	o.bind(command)
	f := command.Flags()
	f.StringVar(&o.file, "from-file", "", "a file with one key a line, or one value of --by COLUMN; - is standard input")
	f.BoolVar(&o.wait, "wait", false, "wait for the receipt")
	f.BoolVar(&o.dryRun, "dry-run", false, "only show what would be erased, detached and kept")
	f.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	f.BoolVar(&o.deleteSource, "delete-source", false, "do the same to the person's rows in the source")
	f.BoolVar(&o.allMatches, "all-matches", false, "with --yes, erase everyone whom an identifier matches")
	f.BoolVar(&o.lift, "lift", false, "stop suppressing a forgotten person, and bring back what the source has of them")
	f.StringVar(&o.reason, "reason", "", "why, for the audit trail of --lift: mistake or returned")
	f.BoolVar(&o.asJSON, "json", false, "print JSON")
	return command
}

func (o *forgetOptions) check() error {
	switch {
	case o.lift && (o.file != "" || o.dryRun || o.deleteSource || o.allMatches || o.wait || o.asJSON):
		return usage("--lift takes one person, and no flags but --by, --table, --reason and --yes")
	case o.reason != "" && (!o.lift || o.reason != "mistake" && o.reason != "returned"):
		// Free text would put names in the audit trail.
		return usage("--reason goes with --lift, and is mistake or returned")
	case o.file == "-" && !o.yes && !o.dryRun:
		return usage("--from-file - needs --yes, since standard input cannot answer too")
	}
	return nil
}

func (a *app) lift(ctx context.Context, service *forget.Service, id named, o forgetOptions) error {
	if !o.yes {
		if err := a.confirm(ctx, "Stop suppressing this person, and backfill the tables that hold their rows?", "--yes"); err != nil {
			return err
		}
	}
	tables, err := service.Lift(ctx, id.Identifier, actor, o.reason)
	if err == nil && len(tables) == 0 {
		a.say("Lifted. The request is withdrawn, and nothing had been erased.")
	} else if err == nil {
		a.say("Lifted. The pipeline will backfill %s, which brings back what the source has of the person.", strings.Join(tables, ", "))
	}
	return err
}

// preview is what an erasure would remove.
type preview struct {
	People int `json:"people"`
	// Rows says what would become of ClickHouse's present rows, and Found counts by store and table.
	Rows  []receipt.Outcome `json:"rows"`
	Found ledger.Found      `json:"found"`
	// Unmatched and Doubtful say which identifiers match nobody, and which need confirming.
	Unmatched []string `json:"unmatched"`
	Doubtful  []string `json:"doubtful"`

	// Undecided are those that match nobody so far, while the pipeline is behind.
	Undecided []string `json:"undecided"`
	// Refusals are the reasons why the source would not let the rows be deleted.
	Refusals []string `json:"refusals"`

	submissions []ledger.Submission
}

func (a *app) preview(ctx context.Context, service *forget.Service, ids []named, o forgetOptions) (*preview, error) {
	identifiers := make([]ledger.Identifier, len(ids))
	for i, id := range ids {
		identifiers[i] = id.Identifier
	}
	matches, sure, err := service.MatchSettled(ctx, identifiers)
	if err != nil {
		return nil, err
	}
	p := &preview{Found: ledger.Found{}, Unmatched: []string{}, Doubtful: []string{}, Undecided: []string{}, Refusals: []string{}}
	for i, m := range matches {
		switch label := ids[i].label; {
		case len(m.People) == 0 && sure:
			p.Unmatched = append(p.Unmatched, label)
			a.warn("Nothing is erased for %s, which matches nobody.%s", label, caveat(ids[i].Identifier))
			continue
		case len(m.People) == 0:
			p.Undecided = append(p.Undecided, label)
			a.warn("So far %s matches nobody, but the pipeline is behind. A request would be decided when it has caught up.", label)
		case m.NeedsConfirming():
			p.Doubtful = append(p.Doubtful, label)
			a.warn("Take care: %s %s.", label, m.Doubt())
		}
		p.People += len(m.People)
		p.Found.Add(m.Found)
		p.submissions = append(p.submissions, ledger.Submission{
			Identifier: ids[i].Identifier, DeleteSource: o.deleteSource, AllMatches: o.allMatches || m.NeedsConfirming(), RequestedBy: actor,
		})
	}
	p.Rows, p.Found = service.Outcomes(p.Found)
	if o.deleteSource {
		p.Refusals, err = refusals(ctx, service, ids, matches)
	}
	return p, err
}

// refusals returns why the people could not be deleted in the source together, by identifier.
func refusals(ctx context.Context, service *forget.Service, ids []named, matches []forget.Match) ([]string, error) {
	lines := []string{}
	var everyone []ledger.Person
	for _, m := range matches {
		everyone = append(everyone, m.People...)
	}
	together := service.CheckDeletion(ctx, ids[0].Table, everyone)
	if !fault.Permanent(together) {
		return lines, together
	}
	for i, m := range matches {
		err := service.CheckDeletion(ctx, ids[i].Table, m.People)
		if err != nil && !fault.Permanent(err) {
			return nil, err
		}
		var problems fault.List
		problems.Include(err, "")
		for _, problem := range problems {
			lines = append(lines, fmt.Sprintf("for %s, %v", ids[i].label, problem))
		}
	}
	if len(lines) == 0 {
		lines = append(lines, together.Error())
	}
	return lines, nil
}

func caveat(id ledger.Identifier) string {
	if id.Column == "" {
		return ""
	}
	if strings.ContainsAny(id.Value, "\",;\t") {
		return " It holds a quote or a separator, which count as part of it."
	}
	return " Someone who has left the source is found only by the exact or lower-case spelling, and not by a dropped or encrypted column."
}

func (a *app) printPreview(p *preview, deleteSource bool) {
	tables, fate := map[string]int64{}, "LEFT"
	for _, counts := range p.Found {
		maps.Copy(tables, counts)
	}
	if deleteSource {
		fate = "FOUND"
	}
	rows := []string{"TABLE\tVERSIONS TO ERASE IN CLICKHOUSE\tROWS " + fate + " IN THE SOURCE"}
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d", table, p.Found[receipt.ClickHouse][table], p.Found[receipt.Source][table]+p.Found[receipt.SourceMentions][table]))
	}
	a.say("Found %s.", english.Plural(p.People, "person", "people"))
	a.printOutcomes(p.Rows, "WOULD BE")
	a.table(rows...)
	a.say("")
}

func (a *app) forget(ctx context.Context, service *forget.Service, ids []named, o forgetOptions) error {
	p, err := a.preview(ctx, service, ids, o)
	if err != nil {
		return err
	}
	switch {
	case o.asJSON && o.dryRun:
		err = a.printJSON(p)
	case !o.asJSON && p.People > 0:
		a.printPreview(p, o.deleteSource)
	}
	if err == nil && len(p.Refusals) > 0 {
		return fmt.Errorf("nothing was erased or recorded, since --delete-source would fail:\n  %s", strings.Join(p.Refusals, "\n  "))
	}
	if err == nil && !o.dryRun && len(p.submissions) > 0 {
		err = a.submit(ctx, service.Pipeline, p, o)
	}
	if err == nil && (len(p.Unmatched) > 0 || len(p.Undecided) > 0 && (o.dryRun || !o.wait)) {
		return errReported
	}
	return err
}

func (a *app) submit(ctx context.Context, pipe *pipeline.Pipeline, p *preview, o forgetOptions) error {
	if o.yes && !o.allMatches && len(p.Doubtful) > 0 {
		return fault.New("pass --all-matches to erase them all, or name the person by key", "an identifier does not single out one person, so nothing was erased")
	}
	if !o.yes {
		where := "Kafka and ClickHouse"
		if o.deleteSource {
			where = "Kafka, ClickHouse AND THE SOURCE"
		}
		if err := a.confirm(ctx, fmt.Sprintf("Erase %s from %s?", english.Plural(max(1, p.People), "person", "people"), where), "--yes"); err != nil {
			return err
		}
	}
	ids, err := pipe.Ledger.Submit(ctx, p.submissions)
	if err != nil {
		return err
	}
	if !o.asJSON {
		for _, id := range ids {
			a.say("Request %s is recorded.", id)
		}
	}
	err = a.withTemporal(ctx, nil, func(s *starter.Starter) error {
		if err := s.StartForget(ctx); err != nil {
			return err
		}
		return s.RequireWorker(ctx)
	})
	if err != nil {
		a.warn("The erasure will start once this is mended: %v", err)
		if o.wait {
			return errReported
		}
	}
	return a.report(ctx, pipe.Ledger, ids, o)
}

// report prints how the requests stand, or with --wait how they ended.
func (a *app) report(ctx context.Context, l *ledger.Ledger, ids []string, o forgetOptions) error {
	var statuses []forget.Request
	view := newStepView(a.errOut)
	err := progress.Until(ctx, func() (bool, error) {
		requests, err := l.Requests(ctx, ids...)
		statuses = forget.Statuses(requests)
		i := slices.IndexFunc(requests, func(r ledger.Request) bool {
			return r.ClosedAt == nil && (r.Refusal == "" || r.Stage == ledger.Erasing)
		})
		if i >= 0 && o.wait {
			view.note(labelled(statuses[i].Step, statuses[i].Reason))
		}
		return i < 0 || !o.wait, err
	})
	view.clear()
	if err != nil {
		return fault.New("the erasure goes on, and `lethe requests` shows it", "stopped waiting: %v", err)
	}
	if o.asJSON {
		err = a.printJSON(statuses)
	} else if !o.wait {
		a.say("`lethe requests` shows the progress, and `lethe receipt ID` the result.")
	}
	if !o.wait || err != nil {
		return err
	}
	for _, s := range statuses {
		switch {
		case s.State != string(ledger.Done):
			a.warn("Request %s is %s: %s", s.ID, s.State, s.Reason)
			err = errReported
		case o.asJSON:
		case len(statuses) == 1:
			a.say("")
			return a.showReceipt(ctx, l, s.ID, false)
		default:
			a.say("Request %s is done.", s.ID)
		}
	}
	return err
}
