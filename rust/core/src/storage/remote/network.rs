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

use super::bucket::Service;
use super::settings::Settings;
use crate::runtime::{self, POLL, PerProcess, lock};
use crate::{Error, Result};

const AGENT: &str = concat!("floeberg/", env!("CARGO_PKG_VERSION"));

pub fn executor() -> Result<Arc<Runtime>> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(runtime::cores().min(8)).thread_name("floeberg-io").enable_all();
        builder.build().map_err(|why| Error::storage(format!("cannot start threads: {why}")))
    })
}

/// Blocks until `work` is done. An interruption drops it, and so its requests.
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

/// How long a request may go without an answer or a further byte of one.
pub fn patience(settings: &Settings, service: Service) -> Result<Duration> {
    settings.seconds(&format!("{}request-timeout", service.key()), 60)
}

pub fn client_options(settings: &Settings, service: Service) -> Result<ClientOptions> {
    let key = |name: &str| format!("{}{name}", service.key());
    let options = ClientOptions::new()
        .with_user_agent(HeaderValue::from_static(AGENT))
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_read_timeout(patience(settings, service)?)
        .with_connect_timeout(settings.seconds(&key("connect-timeout"), 5)?)
        // S3 closes a connection that has been idle for 20 seconds.
        .with_pool_idle_timeout(Duration::from_secs(15));
    Ok(match settings.get(&key("proxy-uri")) {
        Some(proxy) => options.with_proxy_url(proxy),
        None => options,
    })
}

pub fn retries(settings: &Settings, service: Service) -> Result<RetryConfig> {
    Ok(RetryConfig {
        max_retries: settings.count(&format!("{}retry.num-retries", service.key()), 8)?,
        backoff: BackoffConfig {
            max_backoff: Duration::from_secs(5),
            base: 3.0,
            ..Default::default()
        },
        retry_timeout: Duration::from_secs(180),
    })
}

/// An endpoint as users give it: without a scheme it is HTTPS.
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

/// Hands out one connection pool for each set of options, so that a new table finds it warm.
#[derive(Debug, Default)]
pub struct Pooled(pub RegionHint);

impl HttpConnector for Pooled {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        static POOLS: PerProcess<Mutex<HashMap<String, HttpClient>>> = PerProcess::new();
        let pools = POOLS.get(|| Ok(Mutex::default())).unwrap_or_default();
        let (mut pools, key) = (lock(&pools), format!("{options:?}"));
        let pool = match pools.get(&key) {
            Some(pool) => pool.clone(),
            None => ReqwestConnector::default().connect(options)?,
        };
        pools.insert(key, pool.clone());
        Ok(HttpClient::new(Watched { pool, region: self.0.clone() }))
    }
}

#[derive(Debug)]
struct Watched {
    pool: HttpClient,
    region: RegionHint,
}

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let is_listing = query.split('&').any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        let is_download = request.method() == "GET" && !is_listing;
        let response = self.pool.execute(request).await.map_err(final_if_tls)?;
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
        // The library resumes a download that is cut, but retries other replies only up to here.
        let (head, body) = response.into_parts();
        let body = body.bytes().await.map_err(|error| match error.kind() {
            HttpErrorKind::Timeout => error,
            _ => HttpError::new(HttpErrorKind::Interrupted, error),
        })?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// A TLS handshake that no retry will mend.
#[derive(Debug, thiserror::Error)]
pub enum Handshake {
    #[error("{0}; for a private authority, set SSL_CERT_FILE")]
    Untrusted(String),
    #[error("it does not speak TLS; if that is intended, start the endpoint with http://")]
    Plain,
}

/// The library retries every failure to connect, and no failure of an unknown kind.
fn final_if_tls(error: HttpError) -> HttpError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&e| e.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let handshake = match error.kind() {
        HttpErrorKind::Connect if cause.contains("peer certificate") => Handshake::Untrusted(cause),
        HttpErrorKind::Connect if cause.contains("corrupt message") => Handshake::Plain,
        _ => return error,
    };
    HttpError::new(HttpErrorKind::Unknown, handshake)
}
