package shop;

/** The service whose definition Dubbo reports. */
public interface Greeter {
  /** Returns a greeting. */
  String greet(String name);
}
