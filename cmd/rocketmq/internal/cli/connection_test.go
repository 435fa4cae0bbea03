package cli

import (
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheTimeoutFlagBeatsItsVariable(t *testing.T) {
	env := map[string]string{nameServersVariable: "127.0.0.1", timeoutVariable: "1m"}
	for want, args := range map[time.Duration][]string{time.Minute: nil, time.Second: {"--timeout", "1s"}} {
		var c connection
		c.addFlags(pflag.NewFlagSet("", pflag.ContinueOnError))
		require.NoError(t, c.flags.Parse(args))
		cfg, err := c.config(func(name string) string { return env[name] })
		require.NoError(t, err)
		assert.Equal(t, want, cfg.RequestTimeout)
		assert.Equal(t, []string{"127.0.0.1:9876"}, cfg.NameServers)
	}
}
