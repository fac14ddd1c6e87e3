import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Refuses topic settings as hosted clusters do: compression.type, segment.bytes, and records above
 * 8 MiB. So that one broker serves many tests, it also refuses any setting in the topic's name.
 */
public final class HostedPolicy implements CreateTopicPolicy, AlterConfigPolicy {
  @Override
  public void validate(CreateTopicPolicy.RequestMetadata request) {
    request.configs().forEach((name, value) -> check(request.topic(), name, value));
  }

  @Override
  public void validate(AlterConfigPolicy.RequestMetadata request) {
    request.configs().forEach((name, value) -> check(request.resource().name(), name, value));
  }

  private static void check(String topic, String name, String value) {
    boolean fixed = name.equals("compression.type") || name.equals("segment.bytes");
    boolean overCap = name.equals("max.message.bytes") && Integer.parseInt(value) > 8 << 20;
    if (fixed || overCap || topic.contains(name)) {
      throw new PolicyViolationException(name + " cannot be " + value);
    }
  }

  @Override
  public void configure(Map<String, ?> properties) {}

  @Override
  public void close() {}
}
