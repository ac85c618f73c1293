import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** `produce COMPRESSION ORDER`, `once PROTOCOL` or `charge PROTOCOL`. */
public class Orders {
    static final String SERVERS = System.getenv("KAFKA_BOOTSTRAP_SERVERS");

    public static void main(String[] words) throws Exception {
        if (words[0].equals("produce")) produce(words[1], words[2]);
        else consume(words[1], words[0].equals("charge"));
    }

    static void produce(String compression, String order) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", SERVERS, "compression.type", compression);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>("orders", order)).get();
        }
    }

    static void consume(String protocol, boolean charges) throws Exception {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", SERVERS, "group.id", "billing", "group.protocol", protocol,
            "auto.offset.reset", "earliest", "enable.auto.commit", false);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("orders"));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    if (charges) charge(record.value());
                    consumer.commitSync();
                    if (!charges) return;
                }
            }
        }
    }

    static void charge(String order) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(System.getenv("PROVIDER_URL") + "/charges"))
            .POST(HttpRequest.BodyPublishers.ofString("{\"order\": " + order + "}"));
        var client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        client.send(request.build(), HttpResponse.BodyHandlers.discarding());
    }
}
