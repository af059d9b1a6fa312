package kafka

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// configure sets the topics' configs. An empty value restores the broker's default.
func (c *Cluster) configure(ctx context.Context, topics []string, config map[string]string) error {
	if len(topics) == 0 {
		return nil
	}
	var changes []kadm.AlterConfig
	for name, value := range config {
		change := kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: &value}
		if value == "" {
			change = kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name}
		}
		changes = append(changes, change)
	}
	responses, err := c.admin.AlterTopicConfigs(ctx, changes, topics...)
	for _, r := range responses {
		if r.Err != nil {
			return fmt.Errorf("configure topic %s: %w %s", r.Name, r.Err, r.ErrMessage)
		}
	}
	return wrap("configure topics", err)
}

// Setting is the value of one of a topic's configs. Own says that it is not the brokers' default.
type Setting struct {
	Value string
	Own   bool
}

// Setting returns one config of each of the topics, which must exist.
func (c *Cluster) Setting(ctx context.Context, topics []string, key string) (map[string]Setting, error) {
	described, err := c.admin.DescribeTopicConfigs(ctx, topics...)
	settings := map[string]Setting{}
	for _, topic := range described {
		if topic.Err != nil {
			return nil, wrap("read the config of "+topic.Name, topic.Err)
		}
		for _, config := range topic.Configs {
			if config.Key == key {
				settings[topic.Name] = Setting{config.MaybeValue(), config.Source == kmsg.ConfigSourceDynamicTopicConfig}
			}
		}
	}
	return settings, wrap("read the topics' configs", err)
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
