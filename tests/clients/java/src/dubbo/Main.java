import com.google.gson.JsonObject;
import java.io.IOException;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.ConfigCenterConfig;
import org.apache.dubbo.config.MetadataReportConfig;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.metadata.ServiceNameMapping;
import org.apache.dubbo.rpc.model.ApplicationModel;
import protocol.Protocol;
import shop.Greeter;

/** A Dubbo provider with Nacos as its config center and its metadata report, and no registry. */
public final class Main implements Protocol.Commands {
  private final String group;
  private final ServiceConfig<Greeter> service = new ServiceConfig<>();
  private final ApplicationModel model;

  private Main(Protocol protocol) {
    group = protocol.group;
    String address = "nacos://" + protocol.servers.replaceFirst(",", "?backup=");
    var center = new ConfigCenterConfig();
    center.setAddress(address);
    center.setGroup(group);
    center.setUsername(protocol.text("username"));
    center.setPassword(protocol.text("password"));
    var report = new MetadataReportConfig(address);
    report.setGroup(group);
    report.setUsername(protocol.text("username"));
    report.setPassword(protocol.text("password"));
    var application = new ApplicationConfig(protocol.strings("properties").getProperty("name"));
    application.setQosEnable(false);
    service.setInterface(Greeter.class);
    service.setRef(name -> "hello " + name);

    
    var bootstrap = DubboBootstrap.getInstance().application(application).configCenter(center);
    bootstrap.metadataReport(report).registry(new RegistryConfig(RegistryConfig.NO_AVAILABLE));
    // Any other protocol would open a port, and Dubbo does not bind to loopback.
    bootstrap.protocol(new ProtocolConfig("injvm")).service(service).start();
    model = bootstrap.getApplicationModel();
  }

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    Protocol.serve(() -> new Main(protocol));
  }

  @Override
  public Object run(String action, JsonObject command) {
    var url = service.getExportedUrls().get(0);
    switch (action) {
      case "parameter":
        return url.getParameter(command.get("name").getAsString());
      case "map":
        // A registry would make this call.
        return ServiceNameMapping.getDefaultExtension(model).map(url);
      case "listen":
        var center = model.modelEnvironment().getDynamicConfiguration().orElseThrow();
        String key = command.get("data_id").getAsString();
        center.addListener(key, group, event -> Protocol.heard(event.getContent()));
        return true;
      default:
        throw new IllegalArgumentException("there is no command " + action);
    }
  }
}
