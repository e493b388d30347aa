import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import protocol.Caller;
import protocol.Protocol;
import shop.Named;

/** A Dubbo provider or consumer, with one address as its registry, config and metadata center. */
public final class Main {
  private static final String HOST = "provider.test";
  private static final int TIMEOUT_MS = 30_000;

  private Main() {}

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    // Dubbo refuses to bind to a loopback address, but takes a name for one.
    String own = Files.readString(Path.of("/proc/sys/kernel/hostname")).trim();
    String hosts = protocol.text("ip") + " " + HOST + "\n127.0.0.1 localhost " + own + "\n";
    Path file = Files.writeString(Path.of(arguments[2], "hosts"), hosts);
    System.setProperty("jdk.net.hosts.file", file.toString());
    System.setProperty("DUBBO_IP_TO_BIND", HOST);
    System.setProperty("DUBBO_IP_TO_REGISTRY", HOST);
    Protocol.serve(() -> start(protocol));
  }

  private static Protocol.Commands start(Protocol protocol) {
    boolean isProvider = protocol.settings.has("port");
    var application = new ApplicationConfig(isProvider ? "greeter" : "caller");
    application.setQosEnable(false);
    var registry = new RegistryConfig("nacos://" + protocol.servers.replaceFirst(",", "?backup="));
    registry.setUsername(protocol.text("username"));
    registry.setPassword(protocol.text("password"));
    var bootstrap = DubboBootstrap.getInstance().application(application).registry(registry);
    if (isProvider) {
      var service = new ServiceConfig<Named>();
      service.setInterface(Named.class);
      service.setRef(() -> protocol.text("name"));
      int port = Integer.parseInt(protocol.text("port"));
      bootstrap.protocol(new ProtocolConfig("dubbo", port)).service(service).start();
      return (action, command) -> {
        bootstrap.stop();
        return 0;
      };
    }
    var reference = new ReferenceConfig<Named>();
    reference.setInterface(Named.class);
    reference.setCluster("failfast");
    reference.setTimeout(TIMEOUT_MS);
    bootstrap.reference(reference).start();
    var caller = new Caller(reference.get()::name);
    return (action, command) -> caller.report();
  }
}
