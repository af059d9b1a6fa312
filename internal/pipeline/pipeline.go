// Package pipeline holds the steps that set a pipeline up, snapshot it and take
// it down, as ordinary Go. Workflows decide their order.
//
// Every step can be run twice, or killed and run again: it looks at what
// exists, and does only what is missing.
package pipeline

import (
	"context"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/postgres"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// Pipeline is one pipeline's connections to its servers.
type Pipeline struct {
	Config    *config.Config
	Ledger    *ledger.Ledger
	Source    *postgres.Source
	Kafka     *kafka.Cluster
	Connect   *connectors.Client
	Warehouse *warehouse.Warehouse

	closers []func()
}

// Open checks the settings and prepares the connections. None dials until used.
func Open(c *config.Config) (_ *Pipeline, err error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	p := &Pipeline{Config: c}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if p.Connect, err = connectors.NewClient(c.ConnectURL); err != nil {
		return nil, err
	}
	if p.Ledger, err = ledger.Open(c.LedgerURL, c.Name, c.Secret); err != nil {
		return nil, err
	}
	p.closers = append(p.closers, p.Ledger.Close)
	if p.Source, err = postgres.Open(c.SourceURL, c.Name); err != nil {
		return nil, err
	}
	p.closers = append(p.closers, p.Source.Close)
	if p.Kafka, err = kafka.Open(c.KafkaBrokers); err != nil {
		return nil, err
	}
	p.closers = append(p.closers, p.Kafka.Close)
	if p.Warehouse, err = warehouse.Open(c.ClickHouseURL, c.Name); err != nil {
		return nil, err
	}
	p.closers = append(p.closers, p.Warehouse.Close)
	return p, nil
}

// Close ends the connections.
func (p *Pipeline) Close() {
	for _, closeOne := range p.closers {
		closeOne()
	}
}

// Drain returns once everything that is in the raw topics now is in ClickHouse.
func (p *Pipeline) Drain(ctx context.Context, plan *schema.Plan) error {
	if err := p.awaitGroup(ctx, p.Config.Name.AnonymizerGroup(), plan.RawTopics()); err != nil {
		return err
	}
	return p.awaitGroup(ctx, p.Config.Name.SinkGroup(), plan.CleanTopics())
}

func (p *Pipeline) awaitGroup(ctx context.Context, group string, topics []string) error {
	ends, err := p.Kafka.EndOffsets(ctx, topics...)
	if err != nil {
		return err
	}
	return p.Kafka.AwaitGroup(ctx, group, ends)
}

// awaitDebezium returns once every change committed in the source before the
// call is in the raw topics, by way of the connector of an epoch.
func (p *Pipeline) awaitDebezium(ctx context.Context, stream int) error {
	return p.Source.AwaitConfirmed(ctx, stream, func() error { return p.checkConnector(ctx, stream) })
}

// checkConnector fails if the connector of an epoch has failed or is gone.
func (p *Pipeline) checkConnector(ctx context.Context, stream int) error {
	status, err := p.Connect.Status(ctx, p.Config.Name.Connector(stream))
	if err != nil {
		return err
	}
	return status.Err()
}
