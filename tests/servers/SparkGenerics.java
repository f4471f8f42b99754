import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.Files;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.deletes.EqualityDeleteWriter;
import org.apache.iceberg.encryption.EncryptedFiles;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.FileAppender;
import org.apache.iceberg.mapping.MappingUtil;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;

/** Iceberg Java's own reader and writer, without Spark's types. Rows cross as Parquet files. */
public final class SparkGenerics {
  private SparkGenerics() {}

  /**
   * Copies the rows of a table at a snapshot (or, if null, the current one) into one file. Returns
   * the columns' names, because the file holds them escaped, and is not made if there is no row.
   */
  public static List<String> read(String metadataFile, String snapshotId, String target)
      throws IOException {
    Table table = new HadoopTables(new Configuration()).load(metadataFile);
    IcebergGenerics.ScanBuilder scan = IcebergGenerics.read(table);
    Schema schema = table.schema();
    if (snapshotId != null) {
      long id = Long.parseLong(snapshotId);
      schema = table.schemas().get(table.snapshot(id).schemaId());
      scan = scan.useSnapshot(id);
    }
    try (CloseableIterable<Record> rows = scan.project(schema).build();
        FileAppender<Record> out =
            Parquet.write(Files.localOutput(target))
                .schema(schema)
                .createWriterFunc(GenericParquetWriter::create)
                .build()) {
      out.addAll(rows);
    }
    return schema.columns().stream().map(Types.NestedField::name).toList();
  }

  /** Appends the rows of a file, in the table's default format, with a file for each partition. */
  public static void append(Table table, String source) throws IOException {
    GenericFileWriterFactory factory = new GenericFileWriterFactory.Builder(table).build();
    Map<PartitionKey, DataWriter<Record>> writers = new HashMap<>();
    try (CloseableIterable<Record> rows = rows(source, table.schema())) {
      for (Record row : rows) {
        PartitionKey partition = new PartitionKey(table.spec(), table.schema());
        partition.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(row));
        writers
            .computeIfAbsent(
                partition, key -> factory.newDataWriter(newFile(table), table.spec(), key))
            .write(row);
      }
    }
    AppendFiles append = table.newAppend();
    for (DataWriter<Record> writer : writers.values()) {
      writer.close();
      append.appendFile(writer.toDataFile());
    }
    append.commit();
  }

  /** Commits the rows of a file as equality deletes. They must hold the partition's sources. */
  public static void deleteKeys(Table table, String source, List<String> columns)
      throws IOException {
    Schema keys = table.schema().select(columns);
    int[] ids = keys.columns().stream().mapToInt(Types.NestedField::fieldId).toArray();
    GenericFileWriterFactory factory =
        new GenericFileWriterFactory.Builder(table)
            .equalityDeleteRowSchema(keys)
            .equalityFieldIds(ids)
            .build();
    Map<PartitionKey, EqualityDeleteWriter<Record>> writers = new HashMap<>();
    try (CloseableIterable<Record> rows = rows(source, keys)) {
      for (Record row : rows) {
        PartitionKey partition = new PartitionKey(table.spec(), keys);
        partition.partition(new InternalRecordWrapper(keys.asStruct()).wrap(row));
        writers
            .computeIfAbsent(
                partition,
                key -> factory.newEqualityDeleteWriter(newFile(table), table.spec(), key))
            .write(row);
      }
    }
    RowDelta delta = table.newRowDelta();
    for (EqualityDeleteWriter<Record> writer : writers.values()) {
      writer.close();
      delta.addDeletes(writer.toDeleteFile());
    }
    delta.commit();
  }

  private static CloseableIterable<Record> rows(String source, Schema schema) {
    return FormatModelRegistry.<Record, Schema>readBuilder(
            FileFormat.PARQUET, Record.class, Files.localInput(source))
        .project(schema)
        .withNameMapping(MappingUtil.create(schema))
        .build();
  }

  private static EncryptedOutputFile newFile(Table table) {
    String format = table.properties().getOrDefault("write.format.default", "parquet");
    String name = FileFormat.fromString(format).addExtension(UUID.randomUUID().toString());
    return EncryptedFiles.plainAsEncryptedOutput(
        table.io().newOutputFile(table.locationProvider().newDataLocation(name)));
  }
}
