package harness

import (
	"context"
	"crypto/rand"
	_ "embed" // For the policy's source.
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

// A KafkaCluster is a private cluster in KRaft mode.
type KafkaCluster struct {
	// Brokers are indexed by node id.
	Brokers []*Daemon
	// SecureAddrs are the brokers' SECURE listeners, if they have them.
	SecureAddrs []string

	dir         string
	options     KafkaOptions
	controllers []string
}

// StartKafka starts a cluster that keeps its files under dir.
func StartKafka(ctx context.Context, dir string, options KafkaOptions) (*KafkaCluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &KafkaCluster{dir: dir, options: options}
	for range max(1, options.Brokers) {
		if err := c.addBroker(ctx); err != nil {
			return nil, err
		}
	}
	if options.HostedPolicy {
		if err := c.compilePolicy(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.formatStorage(ctx); err != nil {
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

func (c *KafkaCluster) brokerDir(id int) string {
	return filepath.Join(c.dir, fmt.Sprint("kafka-", id))
}

func (c *KafkaCluster) configPath(id int) string {
	return filepath.Join(c.brokerDir(id), "server.properties")
}

func (c *KafkaCluster) policyDir() string { return filepath.Join(c.dir, "policy") }

// env returns the variables that the brokers need.
func (c *KafkaCluster) env() []string {
	if c.options.HostedPolicy {
		return []string{smallJVM, "CLASSPATH=" + c.policyDir()}
	}
	return []string{smallJVM}
}

// addBroker chooses the next broker's addresses. It is configured later, when those of all are known.
func (c *KafkaCluster) addBroker(ctx context.Context) error {
	script, err := findScript(ctx, "kafka")
	if err != nil {
		return err
	}
	addr, addrErr := FreeAddr()
	controller, controllerErr := FreeAddr()
	secure, secureErr := FreeAddr()
	if err := errors.Join(addrErr, controllerErr, secureErr); err != nil {
		return err
	}

	id := len(c.Brokers)
	c.Brokers = append(c.Brokers, &Daemon{
		Addr:    addr,
		logPath: filepath.Join(c.brokerDir(id), "server.log"),
		command: func() *exec.Cmd {
			cmd := exec.Command(script, "kafka.Kafka", c.configPath(id))
			cmd.Dir = c.brokerDir(id)
			cmd.Env = append(os.Environ(), c.env()...)
			return cmd
		},
		awaitReady: readyWhenLogged("Kafka Server started"),
	})
	c.controllers = append(c.controllers, controller)
	if c.options.SecureProtocol != "" {
		c.SecureAddrs = append(c.SecureAddrs, secure)
	}
	return nil
}

//go:embed HostedPolicy.java
var policySource string

func (c *KafkaCluster) compilePolicy(ctx context.Context) error {
	source := filepath.Join(c.policyDir(), "HostedPolicy.java")
	if err := writeConfig(source, policySource); err != nil {
		return err
	}
	// Run as one of Kafka's tools, the compiler finds Kafka's jars.
	_, err := RunKafkaTool(ctx, "com.sun.tools.javac.Main", "-proc:none", source)
	return err
}

func (c *KafkaCluster) formatStorage(ctx context.Context) error {
	clusterID := rand.Text()[:21] + "A" // 16 bytes in base64.
	for id := range c.Brokers {
		if err := writeConfig(c.configPath(id), strings.Join(c.properties(id), "\n")); err != nil {
			return err
		}
		args := append([]string{"format", "--cluster-id", clusterID, "--config", c.configPath(id)}, c.options.FormatArgs...)
		if _, err := runKafkaTool(ctx, c.env(), "kafka.tools.StorageTool", args...); err != nil {
			return err
		}
	}
	return nil
}

func (c *KafkaCluster) properties(id int) []string {
	listeners := "PLAINTEXT://" + c.Brokers[id].Addr
	protocols := "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	if c.options.SecureProtocol != "" {
		listeners += ",SECURE://" + c.SecureAddrs[id]
		protocols += ",SECURE:" + c.options.SecureProtocol
	}
	var voters []string
	for id, addr := range c.controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", id, addr))
	}
	replicas := min(len(c.Brokers), 3)
	properties := []string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", id),
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"controller.listener.names=CONTROLLER",
		"listeners=" + listeners + ",CONTROLLER://" + c.controllers[id],
		"advertised.listeners=" + listeners,
		"listener.security.protocol.map=" + protocols,
		"log.dirs=" + filepath.Join(c.brokerDir(id), "data"),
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
	}
	if c.options.HostedPolicy {
		properties = append(properties, "create.topic.policy.class.name=HostedPolicy", "alter.config.policy.class.name=HostedPolicy")
	}
	return slices.Concat(properties, c.options.Properties)
}

// RunKafkaTool runs one of Kafka's command-line classes, and returns what it printed.
func RunKafkaTool(ctx context.Context, class string, args ...string) (string, error) {
	return runKafkaTool(ctx, []string{smallJVM}, class, args...)
}

func runKafkaTool(ctx context.Context, env []string, class string, args ...string) (string, error) {
	script, err := findScript(ctx, "kafka")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, script, append([]string{class}, args...)...)
	cmd.Env = append(os.Environ(), env...)
	output, err := Run(cmd)
	if err != nil {
		return "", fmt.Errorf("%s: %w", class, err)
	}
	return output, nil
}
