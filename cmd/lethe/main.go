// Command lethe streams a database into ClickHouse, masks personal data on the
// way, and erases a person from every copy on request.
package main

import (
	"os"

	"github.com/lethe-cdc/lethe/internal/cli"
)

func main() { os.Exit(cli.Main()) }
