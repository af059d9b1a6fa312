package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/lethe-cdc/lethe/internal/devstack/chdb"
)

// Locking during init keeps main, and so chdb.Serve, on the main thread.
func init() { runtime.LockOSThread() }

func newServeChDBCommand() *cobra.Command {
	var config chdb.Config
	cmd := &cobra.Command{
		Use:    chdb.Subcommand,
		Short:  "Be the stack's ClickHouse server; `up` runs this",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return chdb.Serve(cmd.Context(), config) },
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Library, "library", "", "path of the chDB library")
	flags.StringVar(&config.Data, "data", "", "data folder")
	flags.StringVar(&config.ConfigFile, "config", "", "ClickHouse configuration file")
	flags.IntVar(&config.NativePort, "native-port", 0, "port of the native protocol")
	flags.IntVar(&config.HTTPPort, "http-port", 0, "port of the HTTP protocol")
	all := []string{"library", "data", "config", "native-port", "http-port"}
	cmd.MarkFlagsOneRequired(all...)
	cmd.MarkFlagsRequiredTogether(all...)
	return cmd
}
