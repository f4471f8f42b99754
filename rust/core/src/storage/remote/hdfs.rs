//! HDFS, through its own protocol. The cluster's settings are read from `HADOOP_CONF_DIR`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hdfs_native::ClientBuilder;
use hdfs_native_object_store::HdfsObjectStore;
use object_store::ObjectStore;

use super::grants::Access;
use super::network;
use crate::runtime::{PerProcess, lock};
use crate::{Error, Result};

type Clients = HashMap<(u64, String), Arc<dyn ObjectStore>>;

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

    let mut builder = ClientBuilder::new().with_io_runtime(network::executor()?.handle().clone());
    if !authority.is_empty() {
        builder = builder.with_url(&url);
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
    let client = builder.build().map_err(|why| {
        Error::storage(format!("{why}; name the name node and its port, or set HADOOP_CONF_DIR"))
    })?;
    let client: Arc<dyn ObjectStore> = Arc::new(HdfsObjectStore::new(client));
    clients.insert((scope, url), client.clone());
    Ok(client)
}
