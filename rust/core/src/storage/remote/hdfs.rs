//! HDFS, through its own protocol. The cluster's settings are read from `HADOOP_CONF_DIR`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::ObjectStore;

use super::grants::Access;
use super::network;
use super::settings::Settings;
use crate::runtime::{PerProcess, lock};
use crate::{Error, Result};

type Clients = HashMap<(u64, String), Arc<dyn ObjectStore>>;

/// The port of a name node, as in Hadoop.
const DEFAULT_PORT: &str = "8020";
/// What hdfs-native says of a name that has no port and is not in the configuration.
const NO_NAME_SERVICE: &str = "No NameNode hosts found";
/// A little longer than hdfs-native keeps an idle connection to a data node.
const IDLE_CONNECTION_LIFETIME: Duration = Duration::from_millis(3100);

/// hdfs-native keeps idle connections to data nodes in a global cache that cannot be cleared. A
/// forked child that took one would share the socket with its parent, so it waits until they expire.
fn outwait_inherited_connections() {
    static LAST_PROCESS: AtomicU32 = AtomicU32::new(0);
    if ![0, std::process::id()].contains(&LAST_PROCESS.load(Ordering::Relaxed)) {
        std::thread::sleep(IDLE_CONNECTION_LIFETIME);
    }
    LAST_PROCESS.store(std::process::id(), Ordering::Relaxed);
}

/// Returns the client for the cluster that `access.location` or the settings name.
pub fn open(access: &Access, scope: u64) -> Result<Arc<dyn ObjectStore>> {
    // A client keeps its connections and leases, so all tables share it.
    static CLIENTS: PerProcess<Mutex<Clients>> = PerProcess::new();
    let (settings, location) = (access.settings(), &access.location);
    let authority = match (location.authority.as_str(), settings.get("hdfs.host")) {
        ("", None | Some("default")) => String::new(),
        ("", Some(host)) => {
            let host = host.trim_start_matches("hdfs://").trim_end_matches('/');
            settings.get("hdfs.port").map_or(host.into(), |port| format!("{host}:{port}"))
        }
        (named, _) => named.into(),
    };
    let url = format!("{}://{authority}", location.scheme);
    outwait_inherited_connections();
    let clients = CLIENTS.get(|| Ok(Mutex::default()))?;
    let mut clients = lock(&clients);
    if let Some(client) = clients.get(&(scope, url.clone())) {
        return Ok(client.clone());
    }

    let client = match connect(&settings, &location.scheme, &authority)? {
        // The configuration has no name service of this name, so it is the name of a host.
        Err(HdfsError::InvalidArgument(why)) if why == NO_NAME_SERVICE && !authority.is_empty() => {
            let port = settings.get("hdfs.port").unwrap_or(DEFAULT_PORT);
            connect(&settings, &location.scheme, &format!("{authority}:{port}"))?
        }
        outcome => outcome,
    };
    let client = client.map_err(|why| {
        Error::storage(format!("{why}; name the name node and its port, or set HADOOP_CONF_DIR"))
    })?;
    let client: Arc<dyn ObjectStore> = Arc::new(HdfsObjectStore::new(client));
    clients.insert((scope, url), client.clone());
    Ok(client)
}

/// Builds a client, which sends nothing yet. An empty `authority` stands for `fs.defaultFS`.
fn connect(
    settings: &Settings,
    scheme: &str,
    authority: &str,
) -> Result<hdfs_native::Result<Client>> {
    let mut builder = ClientBuilder::new().with_io_runtime(network::executor()?.handle().clone());
    if !authority.is_empty() {
        builder = builder.with_url(format!("{scheme}://{authority}"));
    }
    // A single named host has no standby to fail over to, and the default takes minutes to give up.
    if authority.contains(':') {
        builder = builder.with_config([("dfs.client.failover.max.attempts", "3")]);
    }
    if let Some(user) = settings.get("hdfs.user") {
        builder = builder.with_user(user);
    }
    if let Some(ticket) = settings.first(&["hdfs.kerberos_ticket", "hdfs.kerberos-ticket"]) {
        builder = builder.with_kerberos_cache(ticket);
    }
    Ok(builder.build())
}
