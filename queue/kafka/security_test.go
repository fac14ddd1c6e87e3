package kafka

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

const password = "hunter2-correct"

// A secureBroker takes the user mergeq over TLS and SCRAM, and an operator in plain text.
type secureBroker struct {
	*harness.KafkaCluster
	certificate string
}

func startSecureBroker(t *testing.T) secureBroker {
	certificate, key := selfSigned(t)
	return secureBroker{certificate: writeFile(t, certificate), KafkaCluster: testenv.PrivateKafka(t, harness.KafkaOptions{
		SecureProtocol: "SASL_SSL",
		FormatArgs:     []string{"--add-scram", "SCRAM-SHA-512=[name=mergeq,password=" + password + "]"},
		Properties: []string{
			"ssl.keystore.type=PEM",
			"ssl.keystore.location=" + writeFile(t, key, certificate),
			"sasl.enabled.mechanisms=SCRAM-SHA-512",
			"listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users=User:ANONYMOUS",
		},
	})}
}

func (b secureBroker) login(t *testing.T, password string, log *slog.Logger) *Queue {
	return open(t, Config{Brokers: b.SecureAddrs[0], Log: log, PropertiesFile: writeFile(t,
		"security.protocol=SASL_SSL", "ssl.ca.location="+b.certificate, "debug=conf,security",
		"sasl.mechanism=SCRAM-SHA-512", "sasl.username=mergeq", "sasl.password="+password)})
}

// testLeastRights pins down the ACLs that the docs ask for.
func (b secureBroker) testLeastRights(t *testing.T) {
	c, q := connect(t, b.Addrs()), b.login(t, password, nil)
	c.allow(t, rdkafka.ResourceGroup, "mergeq", rdkafka.ACLOperationRead)
	c.allow(t, rdkafka.ResourceTopic, "test_", rdkafka.ACLOperationCreate, rdkafka.ACLOperationRead,
		rdkafka.ACLOperationWrite, rdkafka.ACLOperationDelete, rdkafka.ACLOperationDescribeConfigs)
	topic := testenv.Name()
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, q.Ensure(t.Context(), topic, 1)) })

	require.NoError(t, q.Ping(t.Context()))
	fill(t, q, topic, "a", "b")
	require.NoError(t, q.Trim(t.Context(), topic, 0, 1))
	assert.Equal(t, []string{"b"}, read(t, q, topic, 1, 2))
	q.Mirror(topic, []int64{2})
	c.awaitMirrored(t, "mergeq", topic, 2)

	expiring, plain := testenv.Name(), testenv.Name()
	c.create(t, expiring, 1, nil)
	c.create(t, plain, 1, requiredSettings(1).values())
	err := q.Ensure(t.Context(), expiring, 1)
	require.ErrorIs(t, err, queue.ErrUnsafe)
	assert.ErrorContains(t, err, "retention.ms=-1")
	assert.NoError(t, q.Ensure(t.Context(), plain, 1), "a safe topic is enough")

	c.allow(t, rdkafka.ResourceTopic, "test_", rdkafka.ACLOperationAlterConfigs, rdkafka.ACLOperationAlter)
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, q.Ensure(t.Context(), expiring, 2)) })
}

func (b secureBroker) testWrongPassword(t *testing.T) {
	var log bytes.Buffer
	q := b.login(t, "hunter2-wrong", slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	err := q.Append(t.Context(), testenv.Name(), one("a"))
	require.ErrorIs(t, err, queue.ErrNotQueued)
	require.NoError(t, q.Close())
	assert.Regexp(t, "level=WARN.*SASL authentication error", log.String())
	assert.NotContains(t, log.String()+err.Error(), "hunter2")
}

func (c cluster) allow(t *testing.T, kind rdkafka.ResourceType, prefix string, operations ...rdkafka.ACLOperation) {
	t.Helper()
	for _, operation := range operations {
		results, err := c.admin.CreateACLs(t.Context(), rdkafka.ACLBindings{{
			Type: kind, Name: prefix, ResourcePatternType: rdkafka.ResourcePatternTypePrefixed,
			Principal: "User:mergeq", Host: "*", Operation: operation, PermissionType: rdkafka.ACLPermissionTypeAllow,
		}})
		require.NoError(t, err)
		require.NoError(t, translate(results[0].Error))
	}
}

func selfSigned(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "broker"
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}
