import java.io.IOException;
import org.springframework.boot.SpringApplication;
import org.springframework.web.client.RestTemplate;
import protocol.Caller;
import protocol.Protocol;
import shop.Shop;

/** A Spring Cloud Alibaba application that provides a service, or calls it by the load balancer. */
public final class Main {
  private Main() {}

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    boolean isProvider = protocol.settings.has("port");
    var properties = System.getProperties();
    properties.put("spring.application.name", isProvider ? "greeter" : "caller");
    properties.put("spring.main.web-application-type", isProvider ? "servlet" : "none");
    properties.put("server.address", protocol.text("ip"));
    properties.put("server.port", protocol.text("port"));
    properties.put("shop.name", protocol.text("name"));
    properties.put("spring.cloud.nacos.discovery.server-addr", protocol.servers);
    properties.put("spring.cloud.nacos.discovery.group", protocol.group);
    properties.put("spring.cloud.nacos.discovery.ip", protocol.text("ip"));
    properties.put("spring.cloud.nacos.discovery.username", protocol.text("username"));
    properties.put("spring.cloud.nacos.discovery.password", protocol.text("password"));
    // This cache would hide a provider's end for 35 s, whatever the registry does.
    properties.put("spring.cloud.loadbalancer.cache.enabled", "false");
    Protocol.serve(
        () -> {
          var context = SpringApplication.run(Shop.class);
          if (isProvider) {
            return (action, command) -> SpringApplication.exit(context);
          }
          var client = context.getBean(RestTemplate.class);
          var caller = new Caller(() -> client.getForObject("http://greeter/name", String.class));
          return (action, command) -> caller.report();
        });
  }
}
