package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// dialAttempts is low so that a refused connection fails at once, not at the timeout.
const dialAttempts = 1

var (
	errURL = errors.New("want redis://USER:PASSWORD@HOST:PORT/DB?OPTIONS, " +
		"with known options and special characters percent-encoded")
	errMode     = errors.New("mode must be sentinel or cluster, or be left out for a single server")
	errMaster   = errors.New("mode=sentinel needs master_name")
	errDatabase = errors.New("mode=cluster has only database 0")
)

// newClient returns a client for a URL in one of the forms that Open lists. Its errors never quote a password.
func newClient(address string) (goredis.UniversalClient, error) {
	goredis.SetLogger(logger{})
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errURL
	}
	knownScheme := parsed.Scheme == "redis" || parsed.Scheme == "rediss"
	if !knownScheme || parsed.Fragment != "" {
		return nil, errURL
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, errURL
	}

	var connect func(address string) (goredis.UniversalClient, error)
	switch query.Get("mode") {
	case "":
		connect = newSingle
	case "sentinel":
		if query.Get("master_name") == "" {
			return nil, errMaster
		}
		connect = newSentinel
	case "cluster":
		if strings.Trim(parsed.Path, "/0") != "" {
			return nil, errDatabase
		}
		connect = newCluster
	default:
		return nil, errMode
	}
	// The mode is our own parameter, which go-redis would refuse.
	query.Del("mode")
	parsed.RawQuery = query.Encode()

	client, err := connect(parsed.String())
	mayHavePassword := strings.Contains(address, "@") || query.Has("password")
	if err != nil && mayHavePassword {
		return nil, errURL // The parser quotes what it cannot read, which may be part of a password.
	}
	return client, err
}

func newSingle(address string) (goredis.UniversalClient, error) {
	options, err := goredis.ParseURL(address)
	if err != nil {
		return nil, err
	}
	options.ContextTimeoutEnabled = true
	options.DialerRetries = cmp.Or(options.DialerRetries, dialAttempts)
	options.MaintNotificationsConfig = noMaintenance()
	return goredis.NewClient(options), nil
}

func newSentinel(address string) (goredis.UniversalClient, error) {
	options, err := goredis.ParseFailoverURL(address)
	if err != nil {
		return nil, err
	}
	if options.RouteByLatency || options.RouteRandomly || options.ReplicaOnly {
		return nil, errors.New("mode=sentinel cannot route to replicas")
	}
	options.ContextTimeoutEnabled = true
	options.DialerRetries = cmp.Or(options.DialerRetries, dialAttempts)
	return goredis.NewFailoverClient(options), nil
}

func newCluster(address string) (goredis.UniversalClient, error) {
	options, err := goredis.ParseClusterURL(address)
	if err != nil {
		return nil, err
	}
	options.ContextTimeoutEnabled = true
	options.DialerRetries = cmp.Or(options.DialerRetries, dialAttempts)
	options.MaintNotificationsConfig = noMaintenance()
	return goredis.NewClusterClient(options), nil
}

// noMaintenance turns off a Redis Enterprise handshake that stretches timeouts.
func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// logger keeps go-redis off standard error. What matters in its lines also comes back as an error.
type logger struct{}

func (logger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "go-redis", "message", fmt.Sprintf(format, args...))
}
