//! Changes requests in ways for which the library has no setting, and signs them again.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAuthorizer, AzureCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, CredentialProvider};

use super::{keys, network};

/// An extension that turns a HEAD request into a DELETE request. If that succeeds, the reply has
/// status 404, as the HEAD request's now would.
///
/// The library deletes Azure's blobs only through Blob Batch, which OneLake refuses. In this way a
/// plain delete still gets the library's credentials, retries and errors.
#[derive(Clone, Debug)]
pub struct AsDelete;

/// What to change in the requests of one client.
#[derive(Debug, Default)]
pub struct Amendments {
    /// S3's canned access control list for new objects.
    pub acl: Option<HeaderValue>,
    /// The Google Cloud project that pays for the requests.
    pub user_project: Option<HeaderValue>,
    /// It is set once the client is built, because only then are its credentials known.
    pub signature: OnceLock<Signature>,
}

/// The credentials for a signature that covers the request. They are held weakly, because their
/// provider sends its own requests through the same connector.
#[derive(Debug)]
pub enum Signature {
    /// AWS's Signature Version 4, for a region.
    Aws(Weak<dyn CredentialProvider<Credential = AwsCredential>>, String),
    /// Azure's Shared Key, for an account.
    Azure(Weak<dyn CredentialProvider<Credential = AzureCredential>>, String),
}

/// Amends each attempt of a request before `pool` sends it.
#[derive(Debug)]
pub struct Amending<Pool> {
    /// What to change.
    pub amendments: Arc<Amendments>,
    /// A connector at first, and then its client.
    pub pool: Pool,
}

impl<Pool: HttpConnector> HttpConnector for Amending<Pool> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let amendments = self.amendments.clone();
        Ok(HttpClient::new(Amending { amendments, pool: self.pool.connect(options)? }))
    }
}

#[async_trait]
impl HttpService for Amending<HttpClient> {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if self.amendments.apply(&mut request).map_err(failed)?
            && let Some(signature) = self.amendments.signature.get()
        {
            signature.renew(&mut request).await.map_err(failed)?;
        }
        let is_delete = request.extensions().get::<AsDelete>().is_some();
        let is_listing = network::is_listing(&request);
        let mut response = self.pool.execute(request).await?;
        if response.status().is_success() && is_delete {
            *response.status_mut() = StatusCode::NOT_FOUND;
        } else if response.status().is_success() && is_listing {
            let (head, body) = response.into_parts();
            let body = keys::filled_listing(body.bytes().await?);
            response = HttpResponse::from_parts(head, body.into());
        }
        Ok(response)
    }
}

fn failed(why: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, why)
}

impl Amendments {
    /// Returns whether the request was changed.
    fn apply(&self, request: &mut HttpRequest) -> Result<bool, http::uri::InvalidUri> {
        let mut is_changed = false;
        if let Some(url) = keys::emptied(&request.uri().to_string()) {
            (*request.uri_mut(), is_changed) = (url.parse()?, true);
        }
        if request.extensions().get::<AsDelete>().is_some() {
            (*request.method_mut(), is_changed) = (Method::DELETE, true);
        }
        // An upload in parts takes its list when it starts, and not with each part.
        let creates_object = matches!(
            (request.method(), request.uri().query()),
            (&Method::PUT, None) | (&Method::POST, Some("uploads" | "uploads="))
        );
        let headers = [
            ("x-amz-acl", self.acl.as_ref().filter(|_| creates_object)),
            // A request for a token has no bearer token, and is not billed.
            (
                "x-goog-user-project",
                self.user_project.as_ref().filter(|_| is_signed(request, "Bearer")),
            ),
        ];
        for (name, value) in headers {
            if let Some(value) = value {
                request.headers_mut().insert(HeaderName::from_static(name), value.clone());
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}

fn is_signed(request: &HttpRequest, scheme: &str) -> bool {
    let header = request.headers().get(AUTHORIZATION);
    header.is_some_and(|value| value.as_bytes().starts_with(scheme.as_bytes()))
}

impl Signature {
    /// Signs a changed request again. Tokens do not depend on the request, and so stay as they are.
    async fn renew(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        match self {
            Self::Aws(provider, region) if is_signed(request, "AWS4-") => {
                let Some(provider) = provider.upgrade() else { return Ok(()) };
                let (credential, digest) = (provider.get_credential().await?, body_digest(request));
                // The token belongs to the keys that are about to be replaced.
                request.headers_mut().remove("x-amz-security-token");
                AwsAuthorizer::new(&credential, "s3", region)
                    .with_sign_payload(digest.is_some())
                    .try_authorize(request, digest.as_deref())
            }
            Self::Azure(provider, account) if is_signed(request, "SharedKey") => {
                let Some(provider) = provider.upgrade() else { return Ok(()) };
                let credential = provider.get_credential().await?;
                // The library adds a signature without replacing the old one.
                request.headers_mut().remove(AUTHORIZATION);
                AzureAuthorizer::new(&credential, account).try_authorize(request)
            }
            _ => Ok(()),
        }
    }
}

/// The SHA-256 hash of the body that the first signature covered, if it covered the body.
fn body_digest(request: &HttpRequest) -> Option<Vec<u8>> {
    let hex = request.headers().get("x-amz-content-sha256")?.to_str().ok()?;
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}
