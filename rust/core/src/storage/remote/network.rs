//! The async runtime and the HTTP connections, which all stores of a process share.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, HeaderValue, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::service::Service;
use super::settings::Settings;
use crate::runtime::{self, POLL, PerProcess, lock};
use crate::storage::meter::count_network;
use crate::{Error, Result};

const AGENT: &str = concat!("floeberg/", env!("CARGO_PKG_VERSION"));

/// Returns the process's async runtime, starting it on first use.
pub fn executor() -> Result<Arc<Runtime>> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(runtime::cores().min(8)).thread_name("floeberg-io").enable_all();
        builder.build().map_err(|why| Error::storage(format!("cannot start threads: {why}")))
    })
}

/// Blocks until `work` is done. An interruption drops the future, which cancels its requests.
pub fn wait<T>(work: impl Future<Output = T>) -> Result<T> {
    let (executor, mut work) = (executor()?, pin!(work));
    loop {
        // Signal handlers run in `poll`, outside the runtime, so they may use storage too.
        if let Ok(done) = executor.block_on(async { tokio::time::timeout(POLL, &mut work).await }) {
            return Ok(done);
        }
        runtime::poll()?;
    }
}

/// How long a request may wait for the reply, or for the next byte of it.
pub fn request_timeout(settings: &Settings, service: Service) -> Result<Duration> {
    settings.seconds(&format!("{}request-timeout", service.property_prefix()), 60)
}

/// Returns the HTTP client's timeouts and proxy.
pub fn client_options(settings: &Settings, service: Service) -> Result<ClientOptions> {
    let key = |name: &str| format!("{}{name}", service.property_prefix());
    let options = ClientOptions::new()
        .with_user_agent(HeaderValue::from_static(AGENT))
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_read_timeout(request_timeout(settings, service)?)
        .with_connect_timeout(settings.seconds(&key("connect-timeout"), 5)?)
        // S3 closes a connection that has been idle for 20 seconds.
        .with_pool_idle_timeout(Duration::from_secs(15));
    Ok(match settings.get(&key("proxy-uri")) {
        Some(proxy) => options.with_proxy_url(proxy),
        None => options,
    })
}

/// Returns how the library retries transient failures, for bulk deletes or for other requests.
pub fn retries(settings: &Settings, service: Service, bulk: bool) -> Result<RetryConfig> {
    let wanted = settings.count(&format!("{}retry.num-retries", service.property_prefix()), 8)?;
    Ok(RetryConfig {
        // The library retries even 501 Not Implemented, so a bulk delete gives up early. The single
        // deletes that follow get the full number of retries.
        max_retries: if bulk { wanted.min(2) } else { wanted },
        backoff: BackoffConfig {
            max_backoff: Duration::from_secs(5),
            base: 3.0,
            ..Default::default()
        },
        retry_timeout: Duration::from_secs(180),
    })
}

/// Parses the endpoint in the setting `key`. Without a scheme, it is taken to be HTTPS.
pub fn endpoint(key: &str, text: &str) -> Result<Url> {
    let spelled = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let usable = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.username().is_empty()
    };
    let url = Url::parse(&spelled).ok().filter(usable);
    url.ok_or_else(|| Error::invalid(format!("{key} must be like https://host:port")))
}

/// The region that S3 last said a bucket is in.
pub type RegionHint = Arc<Mutex<Option<String>>>;

/// Shares one connection pool among all clients with the same options, so that a newly opened table
/// can reuse open connections.
#[derive(Debug, Default)]
pub struct PooledConnector(pub RegionHint);

impl HttpConnector for PooledConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        static POOLS: PerProcess<Mutex<HashMap<String, HttpClient>>> = PerProcess::new();
        let pools = POOLS.get(|| Ok(Mutex::default())).unwrap_or_default();
        let (mut pools, key) = (lock(&pools), format!("{options:?}"));
        let pool = match pools.get(&key) {
            Some(pool) => pool.clone(),
            None => ReqwestConnector::default().connect(options)?,
        };
        pools.insert(key, pool.clone());
        Ok(HttpClient::new(ObservedClient { pool, region: self.0.clone() }))
    }
}

/// Sits between the library's retry loop and the connection pool, and so sees every attempt. It
/// records the region that S3 reports, and logs transient failures.
#[derive(Debug)]
struct ObservedClient {
    pool: HttpClient,
    region: RegionHint,
}

#[async_trait]
impl HttpService for ObservedClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (method, server) = (request.method().clone(), request.uri().authority().cloned());
        count_network(1, 0);
        let outcome = self.attempt(request).await;
        if let Some(cause) = transient_failure(&outcome) {
            // Only the host is shown: a path may hold partition values, and a query a signature.
            let host = server.as_ref().and_then(|server| server.as_str().rsplit('@').next());
            let host = host.unwrap_or("the server");
            log::warn!("a {method} request to {host} failed ({cause}), and may be retried");
        }
        outcome
    }
}

/// Describes a failure of a sort that the library retries. The library does not say whether it has
/// attempts left, so the last failure is described too.
fn transient_failure(outcome: &Result<HttpResponse, HttpError>) -> Option<String> {
    match outcome.as_ref().map(|response| response.status().as_u16()).map_err(HttpError::kind) {
        Ok(status @ (408 | 429 | 500..=599)) => Some(format!("HTTP {status}")),
        Err(HttpErrorKind::Connect) => Some("cannot connect".into()),
        Err(HttpErrorKind::Timeout) => Some("no answer in time".into()),
        Err(HttpErrorKind::Request | HttpErrorKind::Interrupted) => {
            Some("the connection broke".into())
        }
        _ => None,
    }
}

/// Whether a request lists objects.
pub fn is_listing(request: &HttpRequest) -> bool {
    let query = request.uri().query().unwrap_or_default();
    query.split('&').any(|pair| matches!(pair, "list-type=2" | "comp=list"))
}

impl ObservedClient {
    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_download = request.method() == "GET" && !is_listing(&request);
        let response = self.pool.execute(request).await.map_err(stop_retries_after_tls_failure)?;
        if !response.status().is_success()
            && let Some(Ok(region)) =
                response.headers().get("x-amz-bucket-region").map(|v| v.to_str())
            && !region.is_empty()
            && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            *lock(&self.region) = Some(region.to_owned());
        }
        if is_download && response.status().is_success() {
            return Ok(response);
        }
        // The library resumes a download that breaks off, but does not retry if the body of any
        // other reply does. Reading the body here makes that a failure of the request.
        let (head, body) = response.into_parts();
        let body = body.bytes().await.map_err(|error| match error.kind() {
            HttpErrorKind::Timeout => error,
            _ => HttpError::new(HttpErrorKind::Interrupted, error),
        })?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// A failed TLS handshake, which retrying cannot fix.
#[derive(Debug, thiserror::Error)]
pub enum Handshake {
    #[error("{0}; for a private authority, set SSL_CERT_FILE")]
    Untrusted(String),
    #[error("it does not speak TLS; if that is intended, start the endpoint with http://")]
    Plain,
}

/// Stops the library from retrying a failed handshake. It retries every failure to connect, but no
/// error of an unknown kind.
fn stop_retries_after_tls_failure(error: HttpError) -> HttpError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&e| e.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let handshake = match error.kind() {
        HttpErrorKind::Connect if cause.contains("peer certificate") => Handshake::Untrusted(cause),
        HttpErrorKind::Connect if cause.contains("corrupt message") => Handshake::Plain,
        _ => return error,
    };
    HttpError::new(HttpErrorKind::Unknown, handshake)
}
