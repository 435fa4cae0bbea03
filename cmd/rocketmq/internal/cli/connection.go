package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

// The environment variables.
const (
	urlVariable         = "ROCKETMQ_URL"
	nameServersVariable = "NAMESRV_ADDR"
	timeoutVariable     = "ROCKETMQ_TIMEOUT"
	accessKeyVariable   = "ROCKETMQ_ACCESS_KEY"
	secretKeyVariable   = "ROCKETMQ_SECRET_KEY"
	tokenVariable       = "ROCKETMQ_SECURITY_TOKEN"
)

// A connection holds the flags that say how to reach the cluster. No flag takes its default from the environment,
// because --help would print it.
type connection struct {
	flags            *pflag.FlagSet
	url, nameServers string
	timeout          time.Duration
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	c.flags = flags
	flags.StringVar(&c.url, "url", "", "the cluster, as a `URL` like rocketmq://host:9876/namespace (or set "+urlVariable+")")
	flags.StringVarP(&c.nameServers, "namesrv", "n", "", "the name servers, as `host:port` with ; between them (or set "+nameServersVariable+")")
	DurationVar(flags, &c.timeout, "timeout", 0, "how long a request waits for a silent server (or set "+timeoutVariable+"; default 6s)")
}

func (c *connection) config(getenv func(string) string) (rocketmq.Config, error) {
	cfg, err := c.cluster(getenv)
	if err != nil {
		return cfg, Usage(err)
	}
	cfg.RequestTimeout = c.timeout
	if !c.flags.Changed("timeout") && getenv(timeoutVariable) != "" {
		cfg.RequestTimeout, err = when.ParseDuration(getenv(timeoutVariable))
		if err != nil {
			return cfg, Usagef("%s: %w", timeoutVariable, err)
		}
	}
	cfg.Logger = slog.New(slog.DiscardHandler) // each call returns its own error
	if cfg.Credentials != nil {
		return cfg, nil
	}
	keys := rocketmq.Credentials{AccessKey: getenv(accessKeyVariable), SecretKey: getenv(secretKeyVariable), SecurityToken: getenv(tokenVariable)}
	if keys == (rocketmq.Credentials{}) {
		return cfg, nil
	}
	if keys.AccessKey == "" || keys.SecretKey == "" {
		return cfg, Usagef("set both %s and %s, or neither", accessKeyVariable, secretKeyVariable)
	}
	cfg.Credentials = keys
	return cfg, nil
}

// cluster reads the first setting that is given, and takes nothing from the others. An empty flag counts as given:
// a script with an unset variable must not reach the cluster in the environment.
func (c *connection) cluster(getenv func(string) string) (rocketmq.Config, error) {
	hasURL, hasNameServers := c.flags.Changed("url"), c.flags.Changed("namesrv")
	switch {
	case hasURL && hasNameServers:
		return rocketmq.Config{}, errors.New("give --url or -n, and not both")
	case hasURL:
		return fromURL("--url", c.url)
	case hasNameServers:
		return fromNameServers("-n", c.nameServers)
	case getenv(urlVariable) != "":
		return fromURL(urlVariable, getenv(urlVariable))
	case getenv(nameServersVariable) != "":
		return fromNameServers(nameServersVariable, getenv(nameServersVariable))
	}
	return rocketmq.Config{}, fmt.Errorf("no cluster is named: give -n HOST:PORT or --url URL, or set %s or %s", urlVariable, nameServersVariable)
}

func fromURL(source, url string) (rocketmq.Config, error) {
	cfg, err := rocketmq.ParseURL(url)
	if err != nil {
		return cfg, fmt.Errorf("%s: %s", source, strings.TrimPrefix(err.Error(), rocketmq.ErrInvalid.Error()+": URL: "))
	}
	return cfg, nil
}

func fromNameServers(source, list string) (rocketmq.Config, error) {
	if strings.ContainsAny(list, "@?") || strings.Contains(strings.ToLower(list), "rocketmq://") {
		return rocketmq.Config{}, fmt.Errorf("%s takes only addresses; a URL goes in --url or %s", source, urlVariable)
	}
	cfg, err := fromURL(source, "rocketmq://"+list)
	if cfg.Namespace != "" {
		return cfg, fmt.Errorf("%s takes only addresses; a namespace goes in --url or %s", source, urlVariable)
	}
	return cfg, err
}
