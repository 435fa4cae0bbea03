package rocketmq

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq/internal/hostport"
)

const defaultNameServerPort = "9876"

// ParseURL returns the Config that one setting describes:
//
//	rocketmq://key:secret@host1:9876,host2/namespace?trace_topic=T
//	rocketmqs://host?ca=ca.pem&cert=client.pem&key=client.key&server_name=mq.example.com
//
// Only the scheme and one host are required. The port is 9876 by default. The parameter trace_topic sets TraceTopic.
// The scheme rocketmqs turns on TLS. The parameters of the second line need that scheme. ca, cert and key name PEM
// files, which ParseURL reads. Without ca, the system's roots are trusted.
//
// ";", "," or white space may separate the hosts. Parameters may also have "&" between them. Letter case does not
// matter in the scheme or in a parameter's name. In the key and the secret, write "%" as %25, "?" as %3F and "@" as
// %40. In the value of a parameter, percent-encode "%", "@", "&", ";" and ",".
//
// Every error matches ErrInvalid. It repeats nothing of the URL but a parameter's name, so it is safe to log.
func ParseURL(url string) (Config, error) {
	cfg, err := parseURL(url)
	if err != nil {
		return Config{}, fmt.Errorf("%w: URL: %w", ErrInvalid, err)
	}
	return cfg, nil
}

// parseURL cannot use url.Parse, which takes only one host, and whose errors repeat the whole text.
func parseURL(text string) (cfg Config, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimPrefix(text, "\ufeff"), "://")
	scheme = strings.ToLower(strings.TrimSpace(scheme))
	if scheme != "rocketmq" && scheme != "rocketmqs" {
		return cfg, errors.New("it must begin with rocketmq:// or rocketmqs://, with no quotes")
	}

	if repeatedPrefix.MatchString(rest) {
		return cfg, errors.New(`give the scheme and the credentials once, before the first host; write "@" in the secret as %40`)
	}

	// The last "@" ends the secret, so that one with "@" or "/" in it needs no escapes.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		cfg.Credentials, err = parseUser(rest[:at])
		if err != nil {
			return cfg, err
		}
		rest = rest[at+1:]
	}

	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(httpAround.ReplaceAllString(rest, "$1"), "/")
	cfg.NameServers, err = parseHosts(hosts)
	if err != nil {
		return cfg, err
	}
	cfg.Namespace, err = unescape("the namespace", strings.TrimSuffix(strings.TrimSpace(path), "/"))
	if err != nil {
		return cfg, err
	}
	if strings.Contains(cfg.Namespace, "/") {
		return cfg, errors.New(`only a namespace may follow the hosts, and it has no "/"`)
	}
	if !nameCharacters.MatchString(cfg.Namespace) {
		return cfg, fmt.Errorf(`the namespace %s; put a "?" before the parameters`, onlyNameCharacters)
	}

	params, err := parseParameters(query)
	if err != nil {
		return cfg, err
	}
	cfg.TraceTopic = params[paramTraceTopic]
	if !nameCharacters.MatchString(cfg.TraceTopic) {
		return cfg, fmt.Errorf("the parameter %s %s", paramTraceTopic, onlyNameCharacters)
	}
	if scheme == "rocketmq" {
		return cfg, params.refuseTLS()
	}
	cfg.TLS, err = params.loadTLS()
	return cfg, err
}

// separator is a character that may stand between two hosts.
const separator = `[;,\s\p{Z}]`

const onlyNameCharacters = "may have only letters, digits and _ - % |"

var (
	// httpAround finds the http:// before a host that was copied from a list of name servers, and the "/" after the host
	// before it.
	httpAround = regexp.MustCompile(`(?i)(?:^|/?(` + separator + `+))http://`)
	// repeatedPrefix finds a later host that has a scheme or credentials of its own. All before its "@" would be read as
	// the key and the secret.
	repeatedPrefix = regexp.MustCompile(strings.Join([]string{
		`(?i:rocketmqs?://)`,
		`^\s*[^:?;,\s]+(:\d+)?` + separator + `+[^:?\s][^?]*:[^?]*@`, // after a first host that has none
		`@[^?]*` + separator + `[^?]*:[^?]*@`,                        // after one that has
	}, "|"))
	// nameCharacters are those of a topic. The clients check them too, but their error would quote a misplaced secret.
	nameCharacters = regexp.MustCompile(`^[\w%|-]*$`)
)

func parseUser(text string) (keys Credentials, err error) {
	if strings.Contains(text, "?") {
		return keys, errors.New(`a "?" comes before an "@"; write "?" in the secret as %3F, and "@" in a parameter as %40`)
	}
	key, secret, _ := strings.Cut(text, ":")
	keys.AccessKey, err = unescape("the key", key)
	if err != nil {
		return keys, err
	}
	keys.SecretKey, err = unescape("the secret", secret)
	if err != nil {
		return keys, err
	}
	if keys.AccessKey == "" || keys.SecretKey == "" {
		return keys, errors.New(`both a key and a secret must come before the "@", as key:secret@`)
	}
	return keys, nil
}

// parseHosts quotes no host in its errors. If the "@" was forgotten, the host is the secret.
func parseHosts(list string) ([]string, error) {
	var addrs []string
	for i, entry := range hostport.Split(list) {
		addr := strings.Replace(entry, "%25", "%", 1) // before the zone of an IPv6 address
		hasPort := strings.Contains(addr, ":") && !strings.HasSuffix(addr, "]")
		if !hasPort {
			addr += ":" + defaultNameServerPort
		}
		isStrayPort := strings.Trim(entry, "0123456789") == ""
		if isStrayPort || !hostport.IsValid(addr) {
			return nil, fmt.Errorf("name server number %d is not host or host:port, such as mq1, 127.0.0.1:9876 or [::1]:9876", i+1)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, errors.New("it names no name server")
	}
	return addrs, nil
}

// unescape decodes one part of a URL, without the white space around it. A "+" stays, as in a path.
func unescape(part, text string) (string, error) {
	decoded, err := url.PathUnescape(strings.TrimSpace(text))
	if err != nil {
		return "", fmt.Errorf(`%s has a "%%" that begins no escape; write it as %%25`, part)
	}
	return decoded, nil
}
