import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import org.yaml.snakeyaml.LoaderOptions;
import org.yaml.snakeyaml.Yaml;
import org.yaml.snakeyaml.constructor.SafeConstructor;
import protocol.Protocol;

/** Parses content with SnakeYAML or Jackson, set up as Spring Cloud Alibaba has them. */
public final class Main {
  private Main() {}

  /** Takes the arguments of the protocol. The action is the type, and the result any refusal. */
  public static void main(String[] arguments) throws IOException {
    new Protocol(arguments);
    Protocol.serve(() -> (type, command) -> refusal(type, command.get("content").getAsString()));
  }

  private static String refusal(String type, String content) {
    try {
      if (type.equals("json")) {
        var mapper = new ObjectMapper().enable(JsonParser.Feature.ALLOW_COMMENTS);
        // Spring drops what follows the first value without a word, which no one means.
        mapper.enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);
        mapper.readValue(content.getBytes("UTF-8"), Object.class);
      } else {
        var options = new LoaderOptions();
        options.setAllowDuplicateKeys(false);
        new Yaml(new SafeConstructor(options)).loadAll(content).forEach(document -> {});
      }
      return null;
    } catch (IOException | RuntimeException error) {
      return error.toString();
    }
  }
}
