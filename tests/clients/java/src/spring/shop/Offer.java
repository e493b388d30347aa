package shop;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.cloud.context.config.annotation.RefreshScope;
import org.springframework.stereotype.Component;

/** A bean that is made anew when a config changes. */
@Component
@RefreshScope
public class Offer {
  @Value("${price:}")
  private String price;

  /** Returns the property that this bean was made with. */
  public String price() {
    return price;
  }
}
