// Package cli is the lethe command line.
//
// A command exits 0 if it did what was asked, 1 if it could not or found a
// fault, and 2 if it was called wrongly.
package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/fault"
)

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("reported")

// usageError is a mistake in how a command was called.
type usageError struct{ error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command in os.Args and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)

	a := &app{in: bufio.NewReader(os.Stdin), out: os.Stdout, errOut: os.Stderr}
	command, err := a.root().ExecuteContextC(ctx)
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case misused || !a.started:
		a.warn("lethe: %v\nSee `%s --help`.", err, command.CommandPath())
		return 2
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		a.warn("lethe: %s", line)
	}
	return 1
}

// app is what the commands share.
type app struct {
	config      config.Config
	in          *bufio.Reader
	out, errOut io.Writer
	// started says that the arguments were understood.
	started bool
}

func (a *app) root() *cobra.Command {
	settings := a.config.Flags()
	root := &cobra.Command{
		Use:   "lethe",
		Short: "Stream a database into ClickHouse, masked, and forget people on request",
		Long: "Lethe streams a database into ClickHouse, masks personal data on the way, and erases a person from every copy on request.\n\n" +
			"Each setting comes from its flag, else its variable (--source-url is LETHE_SOURCE_URL), else lethe.yaml (source_url).",
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			a.started = true
			return a.config.Load(settings, os.Getenv)
		},
	}
	root.PersistentFlags().AddFlagSet(settings)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Set up:", []*cobra.Command{
			a.initCommand(), a.checkCommand(), a.previewCommand(), a.maskCommand(), a.renderCommand(),
			a.planCommand(), a.workerCommand(), a.provisionCommand(), a.teardownCommand(),
		}},
		{"Operate:", []*cobra.Command{a.statusCommand(), a.pauseCommand(), a.resumeCommand(), a.backfillCommand(), a.verifyCommand(), a.compactCommand()}},
		{"Privacy:", []*cobra.Command{a.forgetCommand(), a.requestsCommand(), a.receiptCommand(), a.exportCommand(), a.auditCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}

// say and warn write a line. A closed pipe is no reason to abandon a workflow.
func (a *app) say(format string, args ...any)  { _, _ = fmt.Fprintf(a.out, format+"\n", args...) }
func (a *app) warn(format string, args ...any) { _, _ = fmt.Fprintf(a.errOut, format+"\n", args...) }

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// confirm asks a question, and fails unless the answer is yes.
func (a *app) confirm(ctx context.Context, question, flag string) error {
	_, _ = fmt.Fprintf(a.errOut, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		answer, _ := a.in.ReadString('\n') // No answer is no.
		answers <- answer
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		a.warn("")
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return fault.New("answer y, or pass "+flag, "not confirmed, so nothing was changed")
	}
	return nil
}
