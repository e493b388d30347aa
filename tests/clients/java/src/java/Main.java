import com.alibaba.nacos.api.NacosFactory;
import com.alibaba.nacos.api.config.ConfigService;
import com.alibaba.nacos.api.config.listener.AbstractListener;
import com.alibaba.nacos.api.exception.NacosException;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.util.Objects;
import java.util.stream.Collectors;
import protocol.Protocol;

/** Drives nacos-client. It is compiled against the current version, and runs with each. */
public final class Main implements Protocol.Commands {
  private static final long TIMEOUT_MS = 10_000;

  private final String group;
  private final ConfigService service;

  private Main(Protocol protocol) throws NacosException {
    if (protocol.settings.has("tls")) {
      trust(protocol.strings("tls").getProperty("ca_file"));
    }
    if (protocol.settings.has("labels")) {
      var labels = protocol.strings("labels").entrySet().stream().map(Object::toString);
      System.setProperty("nacos.app.conn.labels", labels.collect(Collectors.joining(",")));
    }
    group = protocol.group;
    service = NacosFactory.createConfigService(protocol.nacosProperties());
  }

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    boolean isForNaming = protocol.settings.has("naming");
    Protocol.serve(() -> isForNaming ? new Naming(protocol) : new Main(protocol));
  }

  /** The login goes over HTTP and all else over gRPC, and each has settings of its own. */
  private static void trust(String authority) {
    System.setProperty("tls.enable", "true");
    System.setProperty("tls.client.authServer", "true");
    System.setProperty("tls.client.trustCertPath", authority);
    System.setProperty("nacos.remote.client.rpc.tls.enable", "true");
    System.setProperty(
        "nacos.remote.client.rpc.tls.trustCollectionChainPath", "file:" + authority);
  }

  @Override
  public Object run(String action, JsonObject command) throws NacosException {
    String dataId = command.get("data_id").getAsString();
    String content = command.has("content") ? command.get("content").getAsString() : null;
    switch (action) {
      case "get":
        return Objects.toString(service.getConfig(dataId, group, TIMEOUT_MS), "");
      case "publish":
        return service.publishConfig(dataId, group, content);
      case "compare_and_set":
        return service.publishConfigCas(dataId, group, content, command.get("md5").getAsString());
      case "remove":
        return service.removeConfig(dataId, group);
      case "listen":
        service.addListener(dataId, group, new Reporter());
        return true;
      case "fuzzy_watch":
        return FuzzyWatcher.start(service, dataId, group);
      default:
        throw new IllegalArgumentException("there is no command " + action);
    }
  }

  private static final class Reporter extends AbstractListener {
    @Override
    public void receiveConfigInfo(String content) {
      Protocol.heard(content);
    }
  }
}
