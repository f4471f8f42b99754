//! Remote signing: a catalog signs each request to S3, so that the client needs no keys.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, HeaderValue};

use super::network::PooledConnector;
use crate::{Error, Result};

/// The values of each HTTP header.
pub type Headers = HashMap<String, Vec<String>>;

/// A callback that is given a request's region, method, URL and headers. It returns the URL and the
/// headers to send.
pub type Signer = Arc<dyn Fn(&str, &str, &str, Headers) -> Result<(String, Headers)> + Send + Sync>;

/// Has each attempt of a request signed before `pool` sends it.
#[derive(Clone)]
pub struct Signing<Pool> {
    /// What signs the requests.
    pub signer: Signer,
    /// The bucket's region.
    pub region: String,
    /// A connector at first, and then its client.
    pub pool: Pool,
}

impl<Pool> fmt::Debug for Signing<Pool> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("remote signing")
    }
}

impl HttpConnector for Signing<PooledConnector> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let (signer, region) = (self.signer.clone(), self.region.clone());
        Ok(HttpClient::new(Signing { signer, region, pool: self.pool.connect(options)? }))
    }
}

#[async_trait]
impl HttpService for Signing<HttpClient> {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The signer has made its own retries, and the library repeats no error of an unknown kind.
        let refused =
            |why: Error| HttpError::new(HttpErrorKind::Unknown, NotSigned(why.to_string()));
        self.sign(&mut request).await.map_err(refused)?;
        self.pool.execute(request).await
    }
}

impl Signing<HttpClient> {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let mut headers = Headers::new();
        for (name, value) in request.headers() {
            let value = String::from_utf8_lossy(value.as_bytes());
            headers.entry(name.to_string()).or_default().push(value.into());
        }
        let (signer, region) = (self.signer.clone(), self.region.clone());
        let (method, url) = (request.method().to_string(), request.uri().to_string());
        let signing = tokio::task::spawn_blocking(move || signer(&region, &method, &url, headers));
        let (url, headers) = signing.await.map_err(Error::library)??;

        let malformed = || Error::storage("the signer's reply is not a valid request");
        *request.uri_mut() = url.parse().map_err(|_| malformed())?;
        for (name, values) in headers {
            let name: http::HeaderName = name.parse().map_err(|_| malformed())?;
            let mut value = HeaderValue::from_str(&values.join(",")).map_err(|_| malformed())?;
            value.set_sensitive(true);
            request.headers_mut().insert(name, value);
        }
        Ok(())
    }
}

/// Why the signer gave no signature.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotSigned(String);
