package harness

import (
	"context"
	_ "embed" // For the policy's source.
	"path/filepath"
)

//go:embed HostedPolicy.java
var policySource string

var policyProperties = []string{
	"create.topic.policy.class.name=HostedPolicy",
	"alter.config.policy.class.name=HostedPolicy",
}

// installPolicy compiles the policy into dir, and puts it on the brokers' class path.
func (c *KafkaCluster) installPolicy(ctx context.Context, dir string) error {
	source := filepath.Join(dir, "HostedPolicy.java")
	if err := writeConfig(source, policySource); err != nil {
		return err
	}
	// Run as one of Kafka's tools, the compiler finds Kafka's jars.
	if _, err := RunKafkaTool(ctx, "com.sun.tools.javac.Main", "-proc:none", source); err != nil {
		return err
	}
	for _, broker := range c.Brokers {
		broker.env = append(broker.env, "CLASSPATH="+dir)
	}
	return nil
}
