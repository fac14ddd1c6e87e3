import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/** Drains a topic into PostgreSQL for each line of input, and prints the nanoseconds it took. */
public final class Upsert {
  private static final int CORES = Runtime.getRuntime().availableProcessors();

  // A key's writes share a partition, so the offset and the line give their order.
  private static final String MERGE = """
      SELECT w.page, sum(w.views), sum(w.bytes), unix_micros(max(w.last_seen)),
             max_by(w.referrer, `offset` * 1000000 + pos)
      FROM (
        SELECT `offset`, pos, from_json(line,
            'page STRING, views LONG, bytes LONG, last_seen TIMESTAMP, referrer STRING') AS w
        FROM records LATERAL VIEW posexplode(split(string(value), '\\n')) AS pos, line
        WHERE line != '')
      GROUP BY w.page""";

  private static final String UPSERT = """
      INSERT INTO page_stats AS stored
      SELECT page, views, bytes, timestamptz 'epoch' + micros * interval '1 microsecond', referrer
      FROM unnest(?, ?, ?, ?, ?) AS merged (page, views, bytes, micros, referrer)
      ON CONFLICT (page) DO UPDATE SET
        views = stored.views + excluded.views,
        bytes = stored.bytes + excluded.bytes,
        last_seen = greatest(stored.last_seen, excluded.last_seen),
        referrer = excluded.referrer""";

  private static final List<String> TYPES = List.of("text", "int8", "int8", "int8", "text");

  private record Job(String topic, String checkpoint, String url, String user, String password)
      implements Serializable {}

  private Upsert() {}

  public static void main(String[] args) throws Exception {
    SparkSession spark = SparkSession.builder()
        .master("local[*]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", false)
        .config("spark.log.level", "WARN")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.shuffle.partitions", CORES)
        .getOrCreate();
    try (Scanner lines = new Scanner(System.in, StandardCharsets.UTF_8)) {
      while (lines.hasNextLine()) {
        String[] f = lines.nextLine().split("\t", -1);
        System.out.println(drain(spark, args[0], new Job(f[0], f[1], f[2], f[3], f[4])));
      }
    } finally {
      spark.stop();
    }
  }

  private static long drain(SparkSession spark, String brokers, Job job) throws Exception {
    AtomicLong nanoseconds = new AtomicLong();
    VoidFunction2<Dataset<Row>, Long> apply = (records, id) -> {
      long start = System.nanoTime();
      records.createOrReplaceTempView("records");
      ForeachPartitionFunction<Row> store = rows -> store(job, rows);
      records.sparkSession().sql(MERGE).foreachPartition(store);
      nanoseconds.addAndGet(System.nanoTime() - start);
    };
    spark.readStream().format("kafka")
        .option("kafka.bootstrap.servers", brokers)
        .option("subscribe", job.topic())
        .option("startingOffsets", "earliest")
        .option("minPartitions", CORES)
        .option("kafka.max.poll.records", 50_000)
        .option("kafka.max.partition.fetch.bytes", 16 << 20)
        .option("kafka.fetch.max.wait.ms", 20)
        .load()
        .writeStream()
        .option("checkpointLocation", job.checkpoint())
        .trigger(Trigger.AvailableNow())
        .foreachBatch(apply)
        .start()
        .awaitTermination();
    return nanoseconds.get();
  }

  private static void store(Job job, Iterator<Row> merged) throws SQLException {
    List<Row> rows = new ArrayList<>();
    merged.forEachRemaining(rows::add);
    try (Connection db = DriverManager.getConnection(job.url(), job.user(), job.password());
        PreparedStatement upsert = db.prepareStatement(UPSERT)) {
      for (int i = 0; i < TYPES.size(); i++) {
        int column = i;
        Object[] values = rows.stream().map(row -> row.get(column)).toArray();
        upsert.setArray(i + 1, db.createArrayOf(TYPES.get(i), values));
      }
      upsert.executeUpdate();
    }
  }
}
