import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** One name node and one data node on loopback. Argument: port. Makes `ready` once it serves. */
public class HdfsServer {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("dfs.datanode.hostname", "127.0.0.1");
    // Small blocks, so that ordinary test files span several.
    conf.set("dfs.blocksize", "4m");
    new MiniDFSCluster.Builder(conf, new File("dfs").getAbsoluteFile())
        .nameNodePort(Integer.parseInt(args[0]))
        .build()
        .waitActive();
    new File("ready").createNewFile();

    // Standard input closes when the tests end, however they end.
    System.in.read();
    Runtime.getRuntime().halt(0);
  }
}
