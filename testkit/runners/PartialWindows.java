// Kafka Streams makes each machine's minimum and maximum per minute from Telegraf's messages,
// exactly once. Records must have the machine as their key, and the reading's time as their own.
//
//   java -cp 'JARS/*' PartialWindows.java BOOTSTRAP INPUT OUTPUT THREADS STATE_FOLDER SENSOR...
//
// It writes {"machine": "pump0", "time": 1798761600000, "flow": [0.1, 0.9], ...}, and runs until its
// standard input closes. Each line there is a number of records: once it has had so many, it prints
// the seconds since its first.

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.Stores;

public class PartialWindows {
    static final Duration EVERY = Duration.ofMinutes(1), GRACE = Duration.ofSeconds(30);

    final JsonFactory json =
        JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
    final List<String> sensors;
    final Map<String, Integer> columns = new HashMap<>();
    final LongAdder taken = new LongAdder();
    final AtomicLong firstAt = new AtomicLong();

    PartialWindows(List<String> sensors) {
        this.sensors = sensors;
        sensors.forEach(sensor -> columns.put(sensor, columns.size()));
    }

    // A window is each sensor's two bounds, as doubles. NaN says that there was no reading.
    byte[] open() {
        ByteBuffer window = ByteBuffer.allocate(2 * Double.BYTES * sensors.size());
        while (window.hasRemaining()) window.putDouble(Double.NaN);
        return window.array();
    }

    byte[] merge(String machine, byte[] message, byte[] stored) {
        if (firstAt.get() == 0) firstAt.compareAndSet(0, System.nanoTime());
        ByteBuffer window = ByteBuffer.wrap(stored.clone());
        try (JsonParser fields = json.createParser(message)) {
            while (fields.nextToken() != null) {
                JsonToken token = fields.currentToken();
                Integer column = token.isNumeric() ? columns.get(fields.currentName()) : null;
                if (column == null) continue;
                double value = fields.getDoubleValue();
                int low = 2 * Double.BYTES * column, high = low + Double.BYTES;
                if (!(window.getDouble(low) <= value)) window.putDouble(low, value);
                if (!(window.getDouble(high) >= value)) window.putDouble(high, value);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        taken.increment();
        return window.array();
    }

    KeyValue<String, String> describe(Windowed<String> place, byte[] window) {
        StringBuilder text = new StringBuilder("{\"machine\":\"").append(place.key());
        text.append("\",\"time\":").append(place.window().start());
        DoubleBuffer bounds = ByteBuffer.wrap(window).asDoubleBuffer();
        for (String sensor : sensors) {
            double low = bounds.get(), high = bounds.get();
            if (Double.isNaN(low)) continue;
            text.append(",\"").append(sensor).append("\":[").append(low);
            text.append(',').append(high).append(']');
        }
        return KeyValue.pair(place.key(), text.append('}').toString());
    }

    public static void main(String[] arguments) throws InterruptedException {
        PartialWindows job = new PartialWindows(List.of(arguments).subList(5, arguments.length));
        var store = Stores.inMemoryWindowStore("minutes", EVERY.plus(GRACE), EVERY, false);
        StreamsBuilder topology = new StreamsBuilder();
        topology.stream(arguments[1], Consumed.with(Serdes.String(), Serdes.ByteArray()))
            .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
            .windowedBy(TimeWindows.ofSizeAndGrace(EVERY, GRACE))
            .aggregate(job::open, job::merge, Materialized.<String, byte[]>as(store)
                .withKeySerde(Serdes.String()).withValueSerde(Serdes.ByteArray()))
            .toStream()
            .map(job::describe)
            .to(arguments[2], Produced.with(Serdes.String(), Serdes.String()));

        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[2] + "-job");
        settings.put("num.stream.threads", arguments[3]);
        settings.put("state.dir", arguments[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", "1000");  // as streamred's `group.wait`; the default is 100
        // The changelog's records have the readings' times, which may be long past.
        settings.put("windowstore.changelog.additional.retention.ms", "" + Long.MAX_VALUE / 2);
        try (KafkaStreams streams = new KafkaStreams(topology.build(), settings)) {
            streams.start();
            for (Scanner asked = new Scanner(System.in); asked.hasNextLong(); ) {
                for (long count = asked.nextLong(); job.taken.sum() < count; ) Thread.sleep(2);
                System.out.println((System.nanoTime() - job.firstAt.get()) / 1e9);
            }
        }
    }
}
