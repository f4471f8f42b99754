import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg Java's REST catalog on loopback. Arguments: port, warehouse. */
public class RestServer {
  public static void main(String[] args) throws Exception {
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(hadoop);
    catalog.initialize(
        "rest",
        Map.of(
            "uri", "jdbc:sqlite:catalog.db",
            "clients", "1",
            "jdbc.schema-version", "V1",
            "jdbc.strict-mode", "true",
            "warehouse", args[1]));

    ServletContextHandler routes = new ServletContextHandler();
    routes.addServlet(
        new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    routes.getServletHandler().setDecodeAmbiguousURIs(true);
    Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    // Nested namespaces put %1F into paths, which Jetty refuses by default.
    server
        .getConnectors()[0]
        .getConnectionFactory(org.eclipse.jetty.server.HttpConnectionFactory.class)
        .getHttpConfiguration()
        .setUriCompliance(org.eclipse.jetty.http.UriCompliance.UNSAFE);
    server.setHandler(routes);
    server.start();

    // Standard input closes when the tests end, however they end.
    System.in.read();
    Runtime.getRuntime().halt(0);
  }
}
