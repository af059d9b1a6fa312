package pipeline

import (
	"github.com/lethe-cdc/lethe/internal/capture"
	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/postgres"
	"github.com/lethe-cdc/lethe/internal/source"
)

// OpenSource returns the source that the settings name. It dials when first used.
func OpenSource(c *config.Config) (source.Source, error) {
	return postgres.Open(c.SourceURL, c.Name)
}

// openFeed chooses what writes the raw topics.
func (p *Pipeline) openFeed(login kafka.Login) (capture.Feed, error) {
	c := p.Config
	log, err := p.Source.Log(source.Hookup{
		Connect: p.Connect, Address: c.ConnectSourceURL, PasswordRef: c.ConnectSourcePasswordRef,
		Kafka: p.Kafka, Brokers: c.KafkaBrokers, KafkaLogin: login,
	})
	return capture.Managed{Log: log, Connect: p.Connect, Config: c}, err
}
