import com.google.gson.JsonObject;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import protocol.Protocol;

/** Sends numbered messages to a topic, and counts the numbers that it receives from there. */
public final class Main implements Protocol.Commands {
  private static final int POLL_MILLIS = 1000;

  private final String topic;
  private final DefaultMQProducer producer = new DefaultMQProducer("producers");
  private final ExecutorService senders = Executors.newFixedThreadPool(4);
  private final AtomicInteger sent = new AtomicInteger();
  private final AtomicInteger failed = new AtomicInteger();
  private final Set<String> received = ConcurrentHashMap.newKeySet();
  private final Set<String> sources = ConcurrentHashMap.newKeySet();
  private int next;

  private Main(Protocol protocol) throws MQClientException {
    topic = protocol.text("topic");
    // At the usual 30 s, few faults would meet a poll.
    producer.setPollNameServerInterval(POLL_MILLIS);
    producer.start();
    var consumer = new DefaultMQPushConsumer("consumers");
    consumer.setPollNameServerInterval(POLL_MILLIS);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.subscribe(topic, "numbered");
    MessageListenerConcurrently listener = (messages, context) -> receive(messages);
    consumer.registerMessageListener(listener);
    consumer.start();
  }

  /** Takes the arguments of the protocol. */
  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol(arguments);
    System.setProperty("rocketmq.namesrv.addr", protocol.servers.replace(',', ';'));
    Protocol.serve(() -> new Main(protocol));
  }

  @Override
  public Object run(String action, JsonObject command) throws MQClientException {
    switch (action) {
      case "send":
        for (; next < command.get("until").getAsInt(); next++) {
          byte[] body = Integer.toString(next).getBytes(StandardCharsets.UTF_8);
          senders.execute(() -> send(body));
        }
        return true;
      case "progress":
        return List.of(sent.get(), received.size(), failed.get());
      case "groups":
        var groups = new TreeSet<String>();
        producer.fetchPublishMessageQueues(topic).forEach(one -> groups.add(one.getBrokerName()));
        return groups;
      case "received_from":
        return new TreeSet<>(sources);
      default:
        throw new IllegalArgumentException("there is no command " + action);
    }
  }

  private void send(byte[] body) {
    try {
      producer.send(new Message(topic, "numbered", body));
      sent.incrementAndGet();
    } catch (Exception error) {
      error.printStackTrace();
      failed.incrementAndGet();
      senders.execute(() -> send(body));
    }
  }

  private ConsumeConcurrentlyStatus receive(List<MessageExt> messages) {
    for (MessageExt message : messages) {
      sources.add(message.getBrokerName());
      received.add(new String(message.getBody(), StandardCharsets.UTF_8));
    }
    return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
  }
}
