import java.io.IOException;
import org.springframework.boot.SpringApplication;
import protocol.Protocol;
import shop.Shop;

/** Starts a Spring Boot application, whose "properties" say what it takes from Nacos. */
public final class Main {
  private Main() {}

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    var properties = protocol.strings("properties");
    properties.putIfAbsent("spring.cloud.nacos.config.server-addr", protocol.servers);
    properties.put("spring.cloud.nacos.config.group", protocol.group);
    properties.put("spring.cloud.nacos.config.username", protocol.text("username"));
    properties.put("spring.cloud.nacos.config.password", protocol.text("password"));
    // Both the bootstrap context and the application's own read these.
    System.getProperties().putAll(properties);
    Protocol.serve(
        () -> {
          var environment = SpringApplication.run(Shop.class).getEnvironment();
          return (action, command) -> environment.getProperty(command.get("name").getAsString());
        });
  }
}
