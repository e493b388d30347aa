import com.alibaba.csp.sentinel.SphO;
import com.alibaba.csp.sentinel.datasource.nacos.NacosDataSource;
import com.alibaba.csp.sentinel.property.SimplePropertyListener;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.google.gson.Gson;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.util.List;
import protocol.Protocol;

/** Takes Sentinel's flow rules from a config, and reports the limit of the first. */
public final class Main implements Protocol.Commands {
  private final Protocol protocol;

  private Main(Protocol protocol) {
    this.protocol = protocol;
  }

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    Protocol.serve(() -> new Main(protocol));
  }

  @Override
  public Object run(String action, JsonObject command) {
    switch (action) {
      case "listen":
        String dataId = command.get("data_id").getAsString();
        var source =
            new NacosDataSource<>(protocol.nacosProperties(), protocol.group, dataId, Main::parse);
        FlowRuleManager.register2Property(source.getProperty());
        source.getProperty().addListener(new Reporter());
        return true;
      case "enter":
        boolean passes = SphO.entry(command.get("resource").getAsString());
        if (passes) {
          SphO.exit();
        }
        return passes;
      default:
        throw new IllegalArgumentException("there is no command " + action);
    }
  }

  private static List<FlowRule> parse(String json) {
    return json == null ? List.of() : List.of(new Gson().fromJson(json, FlowRule[].class));
  }

  private static final class Reporter extends SimplePropertyListener<List<FlowRule>> {
    @Override
    public void configUpdate(List<FlowRule> rules) {
      boolean hasNone = rules == null || rules.isEmpty();
      Protocol.heard(hasNone ? "" : Long.toString((long) rules.get(0).getCount()));
    }
  }
}
