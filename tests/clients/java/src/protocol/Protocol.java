package protocol;

import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Properties;
import java.util.concurrent.Callable;

/** The arguments, input and output of a client program. See ../../../README.md. */
public final class Protocol {
  private static final PrintStream OUTPUT =
      new PrintStream(System.out, true, StandardCharsets.UTF_8);

  public final String servers;
  public final String group;
  public final JsonObject settings;

  /** Carries out the commands of one program. */
  public interface Commands {
    /** Returns the result of the command whose "do" is this action. */
    Object run(String action, JsonObject command) throws Exception;
  }

  /** Must be made before a library is loaded, as those read system properties once. */
  public Protocol(String[] arguments) {
    servers = arguments[0];
    group = arguments[1];
    settings = JsonParser.parseString(arguments[3]).getAsJsonObject();
    System.setOut(System.err);
    System.setProperty("user.home", arguments[2]);
    System.getProperties().putAll(strings("system"));
  }

  /** Returns a setting that is a string, or the empty one. */
  public String text(String name) {
    return settings.has(name) ? settings.get(name).getAsString() : "";
  }

  /** Returns a setting that is an object of strings. */
  public Properties strings(String name) {
    Properties all = new Properties();
    if (settings.has(name)) {
      settings.getAsJsonObject(name).asMap().forEach((k, v) -> all.put(k, v.getAsString()));
    }
    return all;
  }

  /** Returns the properties that nacos-client is made with. */
  public Properties nacosProperties() {
    Properties all = strings("properties");
    if (!all.containsKey("endpoint")) {
      all.put("serverAddr", servers);
    }
    all.put("username", text("username"));
    all.put("password", text("password"));
    if (settings.has("context_path")) {
      all.put("contextPath", text("context_path"));
    }
    return all;
  }

  /** Reports what a listener was called with. */
  public static void heard(String content) {
    say("heard", content == null ? "" : content);
  }

  /** Starts the client, and runs commands until the input ends. */
  public static void serve(Callable<Commands> start) throws IOException {
    Commands commands;
    try {
      commands = start.call();
    } catch (Exception error) {
      fail(error);
      Runtime.getRuntime().halt(1);
      return;
    }
    say("result", "connected");
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JsonObject command = JsonParser.parseString(line).getAsJsonObject();
      try {
        say("result", commands.run(command.get("do").getAsString(), command));
      } catch (Exception error) {
        fail(error);
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    StringBuilder causes = new StringBuilder(error.toString());
    for (Throwable cause = error.getCause(); cause != null; cause = cause.getCause()) {
      causes.append(": ").append(cause);
    }
    say("error", causes.toString());
  }

  private static void say(String key, Object value) {
    var gson = new GsonBuilder().serializeNulls().create();
    OUTPUT.println(gson.toJson(Collections.singletonMap(key, value)));
  }
}
