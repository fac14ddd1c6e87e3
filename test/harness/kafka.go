package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// smallJVM trades peak speed for a quick start.
const smallJVM = "KAFKA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// KafkaOptions describe a cluster.
type KafkaOptions struct {
	// Brokers is 1 by default. Each is also a controller, so a majority must be up.
	Brokers int
	// Properties are name=value lines for every broker. They override the defaults.
	Properties []string
	// SecureProtocol, such as SASL_SSL, adds a listener named SECURE to each broker.
	SecureProtocol string
	// FormatArgs are added to the command that formats storage, as for --add-scram.
	FormatArgs []string
	// HostedPolicy makes the brokers refuse some topic settings, by the rules in HostedPolicy.java.
	HostedPolicy bool
}

// A KafkaCluster is a running cluster in KRaft mode.
type KafkaCluster struct {
	// Brokers are indexed by node id.
	Brokers []*Process
	// SecureAddrs are the brokers' SECURE listeners, if they have them.
	SecureAddrs []string

	controllers []string
}

// StartKafka starts a cluster that keeps its files under dir.
func StartKafka(ctx context.Context, dir string, options KafkaOptions) (*KafkaCluster, error) {
	script, err := kafkaScript()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	c := &KafkaCluster{}
	for id := range max(1, options.Brokers) {
		if err := c.add(script, filepath.Join(dir, fmt.Sprint("kafka-", id)), options); err != nil {
			return nil, err
		}
	}
	if options.HostedPolicy {
		if err := c.installPolicy(ctx, filepath.Join(dir, "policy")); err != nil {
			return nil, err
		}
		options.Properties = slices.Concat(policyProperties, options.Properties)
	}
	if err := c.format(ctx, options); err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// Addrs returns the plaintext listeners, separated by commas.
func (c *KafkaCluster) Addrs() string { return strings.Join(addrs(c.Brokers), ",") }

// Start starts the brokers that are not running, and waits for all.
func (c *KafkaCluster) Start(ctx context.Context) error { return startAll(ctx, c.Brokers...) }

// Kill kills every broker.
func (c *KafkaCluster) Kill() { killAll(c.Brokers) }

func (c *KafkaCluster) add(script, dir string, options KafkaOptions) error {
	addr, addrErr := FreeAddr()
	controller, controllerErr := FreeAddr()
	secure, secureErr := FreeAddr()
	broker := &Process{Addr: addr, dir: dir, command: []string{script, "kafka.Kafka", kafkaConfig(dir)}, env: []string{smallJVM}}
	broker.ready = func(context.Context) bool { return strings.Contains(broker.log(), "Kafka Server started") }
	c.Brokers, c.controllers = append(c.Brokers, broker), append(c.controllers, controller)
	if options.SecureProtocol != "" {
		c.SecureAddrs = append(c.SecureAddrs, secure)
	}
	return errors.Join(addrErr, controllerErr, secureErr)
}

func (c *KafkaCluster) format(ctx context.Context, options KafkaOptions) error {
	clusterID := rand.Text()[:21] + "A" // 16 bytes in base64.
	for id, broker := range c.Brokers {
		config := kafkaConfig(broker.dir)
		if err := writeConfig(config, strings.Join(c.properties(id, options), "\n")); err != nil {
			return err
		}
		args := append([]string{"format", "--cluster-id", clusterID, "--config", config}, options.FormatArgs...)
		if _, err := runKafkaTool(ctx, broker.env, "kafka.tools.StorageTool", args...); err != nil {
			return err
		}
	}
	return nil
}

func (c *KafkaCluster) properties(id int, options KafkaOptions) []string {
	listeners, protocols := "PLAINTEXT://"+c.Brokers[id].Addr, "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	if options.SecureProtocol != "" {
		listeners += ",SECURE://" + c.SecureAddrs[id]
		protocols += ",SECURE:" + options.SecureProtocol
	}
	var voters []string
	for id, addr := range c.controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", id, addr))
	}
	replicas := min(len(c.Brokers), 3)
	return slices.Concat([]string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", id),
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"controller.listener.names=CONTROLLER",
		"listeners=" + listeners + ",CONTROLLER://" + c.controllers[id],
		"advertised.listeners=" + listeners,
		"listener.security.protocol.map=" + protocols,
		"log.dirs=" + filepath.Join(c.Brokers[id].dir, "data"),
		"auto.create.topics.enable=false",
		"offsets.topic.num.partitions=1",
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		"transaction.state.log.num.partitions=1",
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		"transaction.state.log.min.isr=1",
		"log.cleaner.dedupe.buffer.size=2097152",
		// A killed broker is noticed, and may come back, in half the usual time.
		"broker.heartbeat.interval.ms=500",
		"broker.session.timeout.ms=4500",
	}, options.Properties)
}

func kafkaConfig(dir string) string { return filepath.Join(dir, "server.properties") }

// RunKafkaTool runs one of Kafka's command-line classes, and returns what it printed.
func RunKafkaTool(ctx context.Context, class string, args ...string) (string, error) {
	return runKafkaTool(ctx, []string{smallJVM}, class, args...)
}

func runKafkaTool(ctx context.Context, env []string, class string, args ...string) (string, error) {
	script, err := kafkaScript()
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, script, append([]string{class}, args...)...)
	command.Env = append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("run %s: %w\n%s", class, err, output)
	}
	return string(output), nil
}

// kafkaScript looks upwards from the working folder, which for a test is its package's.
func kafkaScript() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if script, err := exec.LookPath(filepath.Join(dir, "scripts", "kafka")); err == nil {
			return script, nil
		}
	}
	return "", errors.New("cannot find scripts/kafka: run from inside the repository")
}
