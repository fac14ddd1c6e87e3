import io.vertx.core.VertxOptions;
import org.apache.camel.CamelContext;
import org.apache.camel.Exchange;
import org.apache.camel.Message;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.kafka.KafkaConstants;
import org.apache.camel.component.platform.http.vertx.VertxPlatformHttpServer;
import org.apache.camel.component.platform.http.vertx.VertxPlatformHttpServerConfiguration;
import org.apache.camel.impl.DefaultCamelContext;

/** Appends each line of a request to Kafka as a record, and answers once all are acknowledged. */
public final class Bridge extends RouteBuilder {
  private final String brokers;

  private Bridge(String brokers) {
    this.brokers = brokers;
  }

  public static void main(String[] args) throws Exception {
    VertxPlatformHttpServerConfiguration http = new VertxPlatformHttpServerConfiguration();
    http.setBindHost(args[0]);
    http.setBindPort(Integer.parseInt(args[1]));
    http.getBodyHandler().setHandleFileUploads(false);

    CamelContext camel = new DefaultCamelContext();
    camel.setStreamCaching(false);
    // A request holds a worker until Kafka answers, so each connection needs one.
    camel.getRegistry().bind("vertx", new VertxOptions().setWorkerPoolSize(256));
    camel.addService(new VertxPlatformHttpServer(http));
    camel.addRoutes(new Bridge(args[2]));
    camel.start();
  }

  @Override
  public void configure() {
    from("platform-http:/readyz").setBody(constant("ready"));
    from("platform-http:/{namespace}/{table}/writes")
        .process(Bridge::toRecords)
        .to("kafka:unset?brokers=" + brokers
            + "&requestRequiredAcks=all&enableIdempotence=true&recordMetadata=false"
            + "&lingerMs=1&producerBatchSize=262144")
        .process(exchange -> exchange.getMessage().setBody(null));
  }

  private static void toRecords(Exchange exchange) {
    Message request = exchange.getMessage();
    String topic = request.getHeader("namespace") + "." + request.getHeader("table");
    request.setBody(request.getBody(String.class).lines().toList());
    // HTTP's headers would otherwise be copied into every record.
    request.removeHeaders("*");
    request.setHeader(KafkaConstants.OVERRIDE_TOPIC, topic);
  }
}
