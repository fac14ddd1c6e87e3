package kafka

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

var (
	propertyName = regexp.MustCompile(`^[a-z][a-z0-9_.]*$`)
	secretName   = regexp.MustCompile(`password|passphrase|secret|\.pem$|\.config$`)
)

// aliases gives each property one name, so that no second spelling gets past the fixed ones.
var aliases = map[string]string{
	"metadata.broker.list":                  "bootstrap.servers",
	"request.required.acks":                 "acks",
	"delivery.timeout.ms":                   "message.timeout.ms",
	"message.send.max.retries":              "retries",
	"queue.buffering.max.ms":                "linger.ms",
	"compression.codec":                     "compression.type",
	"fetch.message.max.bytes":               "max.partition.fetch.bytes",
	"max.in.flight.requests.per.connection": "max.in.flight",
	"auto.commit.enable":                    "enable.auto.commit",
}

// reserved lists the properties, beside the fixed ones, that a file may not set.
var reserved = []string{
	"bootstrap.servers", "group.id", "group.instance.id", "transactional.id", "retries",
	"enable.gapless.guarantee", "delivery.report.only.error", "fetch.min.bytes",
}

// readProperties reads a file in librdkafka's format, which has no quotes or escapes.
// Its errors never quote a line, since any line may hold a secret.
func readProperties(path string, log *slog.Logger) (rdkafka.ConfigMap, error) {
	properties := rdkafka.ConfigMap{}
	if path == "" {
		return properties, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := strings.Cut(line, "=")
		name = canonicalName(strings.TrimSpace(name))
		if !ok || !propertyName.MatchString(name) {
			return nil, fmt.Errorf("%s:%d: want name=value", path, i+1)
		}
		if isReserved(name) {
			log.Warn("ignoring a Kafka property that the queue depends on", "property", name)
			continue
		}
		properties[name] = strings.TrimSpace(value)
	}
	return properties, nil
}

// canonicalName returns the one name by which this package knows a property.
func canonicalName(name string) string {
	// librdkafka also takes a topic's properties with a prefix.
	if !strings.HasPrefix(name, "topic.metadata.") && name != "topic.blacklist" {
		name = strings.TrimPrefix(name, "topic.")
	}
	if primary, ok := aliases[name]; ok {
		return primary
	}
	return name
}

// isReserved reports whether the queue depends on a property, so that a file may not set it.
func isReserved(name string) bool {
	// Every consumer profile sets the same names.
	fixed := mergeProperties(clientProperties, adminProperties, producerProperties, consumerProperties, mediumProfile.properties())
	_, isFixed := fixed[name]
	return isFixed || strings.HasPrefix(name, "go.") || slices.Contains(reserved, name)
}

// newRedactor returns a Replacer that hides the secrets among the properties.
func newRedactor(properties rdkafka.ConfigMap) *strings.Replacer {
	var secrets []string
	for name, value := range properties {
		if secret := fmt.Sprint(value); secret != "" && secretName.MatchString(name) {
			secrets = append(secrets, secret)
		}
	}
	// A Replacer takes the first match, so a secret must come before any that it starts with.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}
