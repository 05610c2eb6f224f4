import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/** Prints a key, a tab and a value for each record: a row, its update, its delete and a tombstone. */
public class ConnectRows {
    static final Schema KEY = SchemaBuilder.struct().field("id", Schema.INT64_SCHEMA).build();
    static final Schema ROW = SchemaBuilder.struct().optional()
            .field("id", Schema.INT64_SCHEMA)
            .field("at", Timestamp.SCHEMA)
            .field("flow", Decimal.schema(2))
            .field("heat", SchemaBuilder.array(Schema.FLOAT64_SCHEMA).build())
            .field("shake", Schema.OPTIONAL_FLOAT32_SCHEMA)
            .field("tags", SchemaBuilder.map(Schema.STRING_SCHEMA, Schema.STRING_SCHEMA).build())
            .build();
    // As Debezium lays out a change.
    static final Schema CHANGE = SchemaBuilder.struct()
            .field("before", ROW).field("after", ROW).field("op", Schema.STRING_SCHEMA).build();

    static Struct row(String flow) {
        return new Struct(ROW).put("id", 7L).put("at", new java.util.Date(90_500))
                .put("flow", new BigDecimal(flow)).put("heat", java.util.List.of(1.5, 2.0))
                .put("tags", Map.of("fault", "leak"));
    }

    static void print(Map<String, String> settings, Struct value) {
        try (JsonConverter converter = new JsonConverter()) {
            converter.configure(settings, false);
            byte[] key = converter.fromConnectData("t", KEY, new Struct(KEY).put("id", 7L));
            byte[] text = value == null ? new byte[0] : converter.fromConnectData("t", value.schema(), value);
            System.out.println(new String(key, StandardCharsets.UTF_8) + "\t" + new String(text, StandardCharsets.UTF_8));
        }
    }

    public static void main(String[] arguments) {
        print(Map.of(), row("-12.34"));
        print(Map.of("decimal.format", "NUMERIC"), row("0.50"));
        print(Map.of(), new Struct(CHANGE).put("op", "u").put("before", row("0.50")).put("after", row("300.01")));
        print(Map.of(), new Struct(CHANGE).put("op", "d").put("before", row("300.01")));
        print(Map.of(), null);
    }
}
