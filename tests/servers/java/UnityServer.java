import com.linecorp.armeria.server.Server;
import com.linecorp.armeria.server.ServerPort;
import io.unitycatalog.server.UnityCatalogServer;
import io.unitycatalog.server.persist.utils.HibernateConfigurator;
import io.unitycatalog.server.utils.ServerProperties;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import java.util.Properties;

/**
 * Two Unity Catalog servers on loopback, with one H2 database in memory. Arguments: the port of
 * the first, the port of the second, whose Iceberg endpoint is read-only, and the tables' folder.
 */
public class UnityServer {
  public static void main(String[] args) throws Exception {
    HibernateConfigurator database = new HibernateConfigurator(new ServerProperties());
    start(args[0], args[2], database, true);
    start(args[1], args[2], database, false);

    // Standard input closes when the tests end, however they end.
    System.in.read();
    Runtime.getRuntime().halt(0);
  }

  private static void start(
      String number, String folder, HibernateConfigurator database, boolean writable)
      throws Exception {
    Properties settings = new Properties();
    settings.setProperty("server.external-local-roots", folder);
    settings.setProperty("server.iceberg-table.enabled", String.valueOf(writable));
    UnityCatalogServer unity =
        UnityCatalogServer.builder()
            .port(Integer.parseInt(number))
            .serverProperties(new ServerProperties(settings))
            .hibernateConfigurator(database)
            .build();

    // Unity has no setting for its address, and would listen on all of them.
    Server server = (Server) field(UnityCatalogServer.class, "server").get(unity);
    for (ServerPort port : server.config().ports()) {
      InetSocketAddress local = new InetSocketAddress("127.0.0.1", port.localAddress().getPort());
      field(ServerPort.class, "localAddress").set(port, local);
    }
    unity.start();
  }

  private static Field field(Class<?> owner, String name) throws Exception {
    Field field = owner.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
