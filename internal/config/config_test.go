package config

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func load(t *testing.T, file string, env map[string]string, args ...string) (*Config, error) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("lethe.yaml", []byte(file), 0o600))
	c := &Config{}
	flags := c.Flags()
	require.NoError(t, flags.Parse(args))
	return c, c.Load(flags, func(name string) string { return env[name] })
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	c, err := load(t, "name: file\npolicy: file\nsinks: 3\nkafka_brokers: [a:1, b:2]\n",
		map[string]string{"LETHE_NAME": "env", "LETHE_POLICY": "env", "TEMPORAL_ADDRESS": "t:1"}, "--name", "flag")
	require.NoError(t, err)
	require.EqualValues(t, "flag", c.Name)
	require.Equal(t, "env", c.Policy)
	require.Equal(t, "t:1", c.TemporalAddress)
	require.Equal(t, 3, c.Sinks)
	require.Equal(t, []string{"a:1", "b:2"}, c.KafkaBrokers)
	require.Equal(t, 30*time.Second, c.HeartbeatTimeout)
}

func TestMistakesAreNamedWithoutTheirValues(t *testing.T) {
	_, err := load(t, "name: a\nsorce_url: hunter2\nname: b\n", map[string]string{"LETHE_SINKS": "hunter2"})
	require.EqualError(t, err, `LETHE_SINKS is not a valid int; write it like 1
lethe.yaml:2: unknown setting "sorce_url"; did you mean "source_url"?
lethe.yaml:3: name is set twice; keep one of them`)

	_, err = load(t, "", nil, "--config", "absent.yaml")
	require.ErrorContains(t, err, "absent.yaml")

	c, err := load(t, "name: Brew\nsecret: hunter2\n", nil)
	require.NoError(t, err)
	said := c.Validate().Error()
	require.Contains(t, said, "LETHE_SOURCE_URL is not set")
	require.Contains(t, said, `LETHE_NAME "Brew" is not a pipeline name`)
	require.Contains(t, said, "LETHE_SECRET is shorter than 32 characters")
	require.NotContains(t, said, "hunter2")
}
