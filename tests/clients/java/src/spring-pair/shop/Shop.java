package shop;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/** Answers with its name, and has a client that finds others by theirs. */
@SpringBootApplication(proxyBeanMethods = false)
@RestController
public class Shop {
  private final String name;

  Shop(@Value("${shop.name}") String name) {
    this.name = name;
  }

  @Bean
  @LoadBalanced
  static RestTemplate client() {
    return new RestTemplate();
  }

  @GetMapping("/name")
  String name() {
    return name;
  }
}
