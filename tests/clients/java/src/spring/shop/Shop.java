package shop;

import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.context.scope.refresh.RefreshScopeRefreshedEvent;
import org.springframework.context.event.EventListener;
import protocol.Protocol;

/** Reports the value of a bean in the refresh scope, after each refresh. */
@SpringBootApplication(proxyBeanMethods = false)
public class Shop {
  private final ObjectProvider<Offer> offer;

  Shop(ObjectProvider<Offer> offer) {
    this.offer = offer;
  }

  @EventListener(RefreshScopeRefreshedEvent.class)
  void report() {
    Protocol.heard(offer.getObject().price());
  }
}
