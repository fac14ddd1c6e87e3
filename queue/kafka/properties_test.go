package kafka

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
)

func writeFile(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

func TestPropertiesAreReadLiterally(t *testing.T) {
	path := writeFile(t, "# A comment", "", " sasl.password = a=b\\c#${d} \r", "queue.buffering.max.ms=2", "topic.metadata.refresh.interval.ms=9")
	properties, err := readProperties(path, slog.Default())
	require.NoError(t, err)
	assert.Equal(t, rdkafka.ConfigMap{"sasl.password": `a=b\c#${d}`, "linger.ms": "2", "topic.metadata.refresh.interval.ms": "9"}, properties)
}

func TestPropertiesCannotWeakenTheQueue(t *testing.T) {
	lines := []string{
		"acks=0", "request.required.acks=0", "topic.acks=0", "topic.request.required.acks=0", "enable.idempotence=false",
		"delivery.timeout.ms=0", "transactional.id=a", "allow.auto.create.topics=true", "metadata.broker.list=a",
		"auto.offset.reset=latest", "isolation.level=read_uncommitted", "enable.auto.commit=true", "check.crcs=false",
		"enable.partition.eof=false", "fetch.message.max.bytes=1000000000", "go.delivery.reports=false", "group.id=a",
	}
	var log bytes.Buffer
	properties, err := readProperties(writeFile(t, lines...), slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	assert.Empty(t, properties)
	assert.Equal(t, len(lines), strings.Count(log.String(), "level=WARN"))
}

func TestBadPropertiesFailWithoutSecrets(t *testing.T) {
	brokers, err := harness.FreeAddr()
	require.NoError(t, err)
	for text, want := range map[string]string{
		"\nhunter2":                ":2: want name=value",
		"sasl.password: hunter2=":  ":1: want name=value",
		"sasl.pasword=hunter2":     "sasl.pasword",
		"sasl.jaas.config=hunter2": "JAAS",
		"sasl.password=hunter2\nsecurity.protocol=hunter2": "security.protocol",
	} {
		_, err := Open(Config{Brokers: brokers, PropertiesFile: writeFile(t, text)})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err = Open(Config{Brokers: brokers, PropertiesFile: filepath.Join(t.TempDir(), "missing")})
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestASecretThatStartsWithAnotherIsHiddenWhole(t *testing.T) {
	properties := rdkafka.ConfigMap{"sasl.password": "hunter", "ssl.key.password": "hunter2-and-more"}
	for range 100 { // The order of a map's entries varies.
		require.Equal(t, "[redacted], [redacted]", newRedactor(properties).Replace("hunter2-and-more, hunter"))
	}
}
