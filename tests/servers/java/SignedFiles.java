import java.util.List;
import java.util.Map;
import org.apache.iceberg.Table;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.rest.RESTCatalog;

/** Uses the files of db.t without keys, and prints what it finds. Arguments: URI, token. */
public class SignedFiles {
  public static void main(String[] args) throws Exception {
    RESTCatalog catalog = new RESTCatalog();
    catalog.initialize(
        "lake", Map.of("uri", args[0], "token", args[1], "io-impl", S3FileIO.class.getName()));
    Table table = catalog.loadTable(TableIdentifier.of("db", "t"));
    S3FileIO files = (S3FileIO) table.io();
    String folder = table.location() + "/extra/";
    try (var output = files.newOutputFile(folder + "a b+c").create()) {
      output.write(new byte[] {7, 8});
    }
    try (var input = files.newInputFile(folder + "a b+c").newStream()) {
      System.out.println("read " + input.read());
    }
    files.listPrefix(folder).forEach(file -> System.out.println("listed " + file.size()));
    files.deleteFiles(List.of(folder + "a b+c"));
    System.out.println("exists " + files.newInputFile(folder + "a b+c").exists());
    table.newDelete().deleteFromRowFilter(Expressions.alwaysTrue()).commit();
    System.exit(0);
  }
}
