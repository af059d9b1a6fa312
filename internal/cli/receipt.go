package cli

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/forget"
	"github.com/lethe-cdc/lethe/internal/keys"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/receipt"
)

func (a *app) receiptCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "receipt ID",
		Short:   "Print the signed receipt of an erasure",
		Example: "  lethe receipt ID --json > receipt.json\n  lethe receipt key > lethe.pub\n  lethe receipt verify receipt.json --public-key lethe.pub",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withLedger(func(ctx context.Context, l *ledger.Ledger) error { return a.showReceipt(ctx, l, args[0], asJSON) })(command, args)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print it as it is signed")
	command.AddCommand(a.receiptVerifyCommand(), &cobra.Command{
		Use:   "key",
		Short: "Print the public key that checks this pipeline's receipts",
		Args:  cobra.NoArgs,
		RunE: a.withLedger(func(_ context.Context, l *ledger.Ledger) error {
			a.say("%s", receipt.PublicKey(receipt.SigningKey(l.Keys)))
			return nil
		}),
	})
	return command
}

func (a *app) showReceipt(ctx context.Context, l *ledger.Ledger, id string, asJSON bool) error {
	signed, err := forget.ReceiptOf(ctx, l, id)
	if err != nil {
		return err
	}
	r, err := signed.Verify(receipt.SigningKey(l.Keys).Public().(ed25519.PublicKey))
	if err != nil {
		return fmt.Errorf("the receipt in the ledger: %w", err)
	}
	if asJSON {
		return a.printJSON(signed)
	}
	a.say("Receipt %d of pipeline %s, for request %s", r.Sequence, r.Pipeline, r.Request.ID)
	a.say("Erased %s of table %s, identified by %s.", english.Plural(r.Request.People, "person", "people"), r.Request.Table, r.Request.IdentifiedBy)
	a.say("Asked by %s at %s, and completed at %s.", r.Request.RequestedBy, r.Request.RequestedAt.Format(time.RFC3339), r.CompletedAt.Format(time.RFC3339))
	a.printOutcomes(r.Rows, "WERE")
	for _, store := range r.Stores {
		rows := []string{strings.ToUpper(strings.ReplaceAll(store.Name, "_", " ")) + "\tFOUND\tREMOVED\tREMAINING\t(" + store.Unit + ")"}
		for _, c := range store.Counts {
			var offsets []string
			for _, partition := range slices.Sorted(maps.Keys(c.Offsets)) {
				offsets = append(offsets, fmt.Sprintf("%d:%d", partition, c.Offsets[partition]))
			}
			row := fmt.Sprintf("  %s\t%d\t%d\t%d\t", c.Name, c.Found, c.Removed, c.Remaining)
			if len(offsets) > 0 {
				row += "below offsets " + strings.Join(offsets, " ")
			}
			rows = append(rows, row)
		}
		a.table(rows...)
		a.say("  %s\n  Read back at %s. %s", store.Method, store.ReadBackAt.Format(time.RFC3339), store.ReadBack)
	}
	a.say("\nOUT OF REACH")
	for _, gap := range r.OutOfReach {
		a.say("  %s: %s", gap.What, gap.Detail)
	}
	a.say("\nSigned with %s\nFollows %s", r.PublicKey, cmp.Or(r.Previous, "no receipt: it is the first"))
	return nil
}

// printOutcomes prints what becomes of the rows. verb heads that column.
func (a *app) printOutcomes(outcomes []receipt.Outcome, verb string) {
	rows := []string{"TABLE\tROWS\t" + verb + "\tBY THE LINK\tREASON"}
	for _, o := range outcomes {
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s", o.Table, o.Rows, o.Action, cmp.Or(o.Link, "(the person)"), strings.Join(strings.Fields(o.Reason), " ")))
	}
	if len(outcomes) > 0 {
		a.table(rows...)
	}
}

func (a *app) receiptVerifyCommand() *cobra.Command {
	var publicKey string
	command := &cobra.Command{
		Use:   "verify FILE...",
		Short: "Check receipts against the public key, with no server",
		Long:  "Check receipts against the public key, with no server. Several must form an unbroken chain.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, files []string) error {
			key, err := a.verifyingKey(publicKey)
			if err != nil {
				return err
			}
			return a.verifyReceipts(key, files)
		},
	}
	command.Flags().StringVar(&publicKey, "public-key", "", "what `lethe receipt key` prints, or a file of it; by default it follows from LETHE_SECRET and LETHE_NAME")
	return command
}

func readText(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(decoded(f))
}

func (a *app) verifyingKey(given string) (ed25519.PublicKey, error) {
	if text, err := readText(given); err == nil {
		given = string(text)
	}
	if given == "" && (a.config.Secret == "" || a.config.Name == "") {
		return nil, fault.New("pass --public-key, with what `lethe receipt key` prints",
			"there is no key to check against, and the one inside a receipt proves nothing")
	}
	if given == "" {
		given = receipt.PublicKey(receipt.SigningKey(keys.New(a.config.Secret, string(a.config.Name))))
	}
	return receipt.ParsePublicKey(given)
}

func (a *app) verifyReceipts(key ed25519.PublicKey, files []string) error {
	var problems fault.List
	digests, valid := map[int64]string{}, map[string]receipt.Receipt{}
	for _, file := range files {
		var signed receipt.Signed
		var r receipt.Receipt
		text, err := readText(file)
		if err == nil {
			signed, err = receipt.Parse(text)
		}
		if err == nil {
			r, err = signed.Verify(key)
		}
		if err != nil {
			problems.Add("", "%s: %v", file, err)
			continue
		}
		if other, seen := digests[r.Sequence]; seen && other != receipt.Digest(signed.Body) {
			problems.Add("the ledger may have been restored from a backup", "%s: another receipt has the number %d too", file, r.Sequence)
		}
		digests[r.Sequence], valid[file] = receipt.Digest(signed.Body), r
	}
	for _, file := range files {
		r, ok := valid[file]
		switch before, given := digests[r.Sequence-1]; {
		case !ok:
		case given && before != r.Previous:
			problems.Add("the ledger may have been restored from a backup", "%s: receipt %d does not follow the receipt %d that was given", file, r.Sequence, r.Sequence-1)
		case given:
			a.say("%s: receipt %d of pipeline %s is valid, and follows receipt %d.", file, r.Sequence, r.Pipeline, r.Sequence-1)
		case r.Sequence > slices.Min(slices.Collect(maps.Keys(digests))):
			problems.Add("add it, or check this one by itself", "%s: receipt %d is valid, but the chain is broken: receipt %d is not among the files", file, r.Sequence, r.Sequence-1)
		default:
			a.say("%s: receipt %d of pipeline %s is valid.", file, r.Sequence, r.Pipeline)
		}
	}
	return problems.Err()
}
