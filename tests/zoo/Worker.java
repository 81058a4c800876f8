// A consumer of RabbitMQ. The library reads, works and sends heartbeats in threads of their own.
import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Map;

public class Worker {
  static final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
  static volatile long sink;

  static void work(String word) {
    while (word.equals("loop")) sink++;
    long millis = Map.of("light", 4, "heavy", 40, "slow", 250).getOrDefault(word, 0);
    for (long end = threads.getCurrentThreadCpuTime() + millis * 1_000_000; threads.getCurrentThreadCpuTime() < end; ) {
      for (int i = 0; i < 20_000; i++) sink += i;
    }
  }

  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setHost(System.getenv("BROKERS"));
    factory.setHandshakeTimeout(60_000);
    Channel channel = factory.newConnection().createChannel();
    channel.queueDeclare(System.getenv("QUEUE"), false, false, false, null);
    channel.basicQos(10);
    channel.basicConsume(System.getenv("QUEUE"), new DefaultConsumer(channel) {
      @Override
      public void handleDelivery(String tag, Envelope envelope, AMQP.BasicProperties properties, byte[] body)
          throws IOException {
        work(new String(body).split(" ")[0]);
        channel.basicAck(envelope.getDeliveryTag(), false);
      }
    });
    System.out.println("ready");
  }
}
