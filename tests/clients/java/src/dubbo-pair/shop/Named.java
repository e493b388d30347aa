package shop;

/** The service that the consumer calls. */
public interface Named {
  /** Returns the provider's name. */
  String name();
}
