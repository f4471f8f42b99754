import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.DriverManager;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore.Iface;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.TUGIContainingTransport;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** A Hive Metastore 3 or 4 on Derby and loopback. Arguments: port, major version, folder. */
public class StandaloneHiveServer {
  private static final String DATABASE = "jdbc:derby:memory:hive;create=true";

  // The metastore creates all of its tables but those of locks and transactions. Hive 4's jars
  // have no script for them, so these are the columns that a lock or a dropped database touches.
  private static final String[] HIVE_4_TABLES = {
    "HIVE_LOCKS (HL_LOCK_EXT_ID bigint, HL_LOCK_INT_ID bigint, HL_TXNID bigint, HL_DB $,"
        + " HL_TABLE $, HL_PARTITION $, HL_LOCK_STATE char, HL_LOCK_TYPE char, HL_USER $,"
        + " HL_HOST $, HL_AGENT_INFO $, HL_LAST_HEARTBEAT bigint, HL_ACQUIRED_AT bigint,"
        + " HL_BLOCKEDBY_EXT_ID bigint, HL_BLOCKEDBY_INT_ID bigint,"
        + " PRIMARY KEY (HL_LOCK_EXT_ID, HL_LOCK_INT_ID))",
    "NEXT_LOCK_ID (NL_NEXT bigint)",
    "AUX_TABLE (MT_KEY1 $, MT_KEY2 bigint, PRIMARY KEY (MT_KEY1, MT_KEY2))",
    "TXN_COMPONENTS (TC_DATABASE $, TC_TABLE $, TC_PARTITION $, TC_TXNID bigint)",
    "COMPLETED_TXN_COMPONENTS (CTC_DATABASE $, CTC_TABLE $, CTC_PARTITION $)",
    "COMPACTION_QUEUE (CQ_DATABASE $, CQ_TABLE $, CQ_PARTITION $, CQ_TXN_ID bigint)",
    "COMPLETED_COMPACTIONS (CC_DATABASE $, CC_TABLE $, CC_PARTITION $)",
    "COMPACTION_METRICS_CACHE (CMC_DATABASE $, CMC_TABLE $, CMC_PARTITION $)",
    "TXN_TO_WRITE_ID (T2W_DATABASE $, T2W_TABLE $)",
    "NEXT_WRITE_ID (NWI_DATABASE $, NWI_TABLE $)",
  };

  public static void main(String[] args) throws Exception {
    // Every configuration made in this process reads the system properties.
    System.setProperty("javax.jdo.option.ConnectionURL", DATABASE);
    System.setProperty("datanucleus.schema.autoCreateAll", "true");
    System.setProperty("metastore.schema.verification", "false");
    System.setProperty("metastore.warehouse.dir", args[2] + "/managed");
    System.setProperty("metastore.warehouse.external.dir", args[2] + "/external");
    // The defaults of these two name classes of Hive's query engine.
    String metastore = "org.apache.hadoop.hive.metastore.";
    System.setProperty("metastore.expression.proxy", metastore + "DefaultPartitionExpressionProxy");
    System.setProperty("metastore.task.threads.always", metastore + "events.EventCleanerTask");
    Configuration conf = MetastoreConf.newMetastoreConf();

    Iface handler = args[1].equals("3") ? hive3(conf) : hive4(conf);
    TServerSocket socket =
        new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    TThreadPoolServer server =
        new TThreadPoolServer(
            new TThreadPoolServer.Args(socket)
                .processor(new TUGIBasedProcessor<>(handler))
                .transportFactory(new TUGIContainingTransport.Factory()));
    new Thread(server::serve).start();

    // Standard input closes when the tests end, however they end.
    System.in.read();
    Runtime.getRuntime().halt(0);
  }

  private static Iface hive3(Configuration conf) throws Exception {
    call(Class.forName("org.apache.hadoop.hive.metastore.txn.TxnDbUtil"), "prepDb", conf);
    return (Iface) call(HiveMetaStore.class, "newRetryingHMSHandler", "tests", conf, false);
  }

  private static Iface hive4(Configuration conf) throws Exception {
    try (Connection derby = DriverManager.getConnection(DATABASE)) {
      for (String table : HIVE_4_TABLES) {
        derby.createStatement().execute("CREATE TABLE " + table.replace("$", "varchar(256)"));
      }
      derby.createStatement().execute("INSERT INTO NEXT_LOCK_ID VALUES (1)");
    }
    Object handler = call(HiveMetaStore.class, "newHMSHandler", conf);

    // On Derby, check_lock takes a row's lock and then a mutex, and lock takes them the other way
    // round. Calls about locks take turns here, or they would deadlock.
    Object turn = new Object();
    InvocationHandler inTurn =
        (proxy, method, arguments) -> {
          synchronized (method.getName().matches(".*locks?|heartbeat") ? turn : new Object()) {
            try {
              return method.invoke(handler, arguments);
            } catch (InvocationTargetException error) {
              throw error.getCause();
            }
          }
        };
    Class<?>[] interfaces = {Iface.class};
    return (Iface) Proxy.newProxyInstance(Iface.class.getClassLoader(), interfaces, inTurn);
  }

  /** Calls a static method that only one of the versions has. */
  private static Object call(Class<?> owner, String name, Object... arguments) throws Exception {
    for (Method method : owner.getDeclaredMethods()) {
      if (method.getName().equals(name)
          && method.getParameterCount() == arguments.length
          && method.getParameterTypes()[0].isInstance(arguments[0])) {
        method.setAccessible(true);
        return method.invoke(null, arguments);
      }
    }
    throw new NoSuchMethodException(name);
  }
}
