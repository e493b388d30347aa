import com.alibaba.nacos.api.NacosFactory;
import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingService;
import com.alibaba.nacos.api.naming.listener.NamingEvent;
import com.alibaba.nacos.api.naming.pojo.Instance;
import com.google.gson.JsonObject;
import java.util.List;
import java.util.stream.Collectors;
import protocol.Protocol;

/** Drives the service discovery of nacos-client. */
final class Naming implements Protocol.Commands {
  private final String group;
  private final NamingService naming;

  Naming(Protocol protocol) throws NacosException {
    group = protocol.group;
    naming = NacosFactory.createNamingService(protocol.nacosProperties());
  }

  @Override
  public Object run(String action, JsonObject command) throws NacosException {
    String service = command.get("service").getAsString();
    switch (action) {
      case "register":
        naming.registerInstance(service, group, instance(command));
        return true;
      case "deregister":
        naming.deregisterInstance(service, group, instance(command));
        return true;
      case "subscribe":
        naming.subscribe(
            service, group, event -> Protocol.heard(ports(((NamingEvent) event).getInstances())));
        return true;
      case "services":
        return naming.getServicesOfServer(1, Integer.MAX_VALUE, group).getData();
      default:
        throw new IllegalArgumentException("there is no command " + action);
    }
  }

  private static Instance instance(JsonObject command) {
    var instance = new Instance();
    instance.setIp(command.get("ip").getAsString());
    instance.setPort(command.get("port").getAsInt());
    return instance;
  }

  private static String ports(List<Instance> instances) {
    var ports = instances.stream().filter(Instance::isHealthy).map(Instance::getPort).sorted();
    return ports.map(String::valueOf).collect(Collectors.joining(","));
  }
}
