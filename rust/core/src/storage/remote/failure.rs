//! Turns the error of a failed request into a message that names the likely cause.
//!
//! The library's own messages are never shown whole. They quote URLs, which may carry a signature,
//! and replies, in which S3 repeats the session token.

use std::error::Error as StdError;

use hdfs_native::HdfsError;
use object_store::client::{HttpError, HttpErrorKind};
use tokio::time::error::Elapsed;
use url::Url;

use super::network::Handshake;
use super::service::Service;
use super::settings::Settings;
use super::signing::NotSigned;
use crate::Error;
use crate::storage::Location;

const STATUS_MESSAGE: &str = "Server returned non-2xx status code: ";
/// The paths of the clouds' instance metadata services, which hand out credentials.
const METADATA_PATHS: [&str; 4] =
    ["/latest/api/token", "/latest/meta-data/", "/computeMetadata/", "/metadata/identity/"];

/// The library's error, with the HTTP status and error code that were parsed from it.
pub struct Failure {
    error: object_store::Error,
    /// The HTTP status, or zero if no reply is known.
    status: u16,
    /// The service's name for the fault, such as `NoSuchBucket`.
    code: String,
}

impl Failure {
    /// Parses the status and code from the error's text, since the library has no fields for them.
    pub fn new(error: object_store::Error) -> Self {
        let texts: Vec<String> = chain(&error).map(ToString::to_string).collect();
        let reply = texts.iter().find_map(|text| text.strip_prefix(STATUS_MESSAGE)).unwrap_or("");
        let status = reply.get(..3).and_then(|digits| digits.parse().ok()).unwrap_or(0);
        let code = reply.split_once("<Code>").map_or("", |(_, rest)| rest);
        let code = code.chars().take_while(char::is_ascii_alphanumeric).take(64).collect();
        Self { error, status, code }
    }

    /// Gives the library's error back.
    pub fn into_error(self) -> object_store::Error {
        self.error
    }

    /// Whether the file does not exist. A missing bucket does not count.
    pub fn is_missing_file(&self) -> bool {
        let remote = |class: &str| class.ends_with("FileNotFoundException");
        (matches!(self.error, object_store::Error::NotFound { .. }) && !self.is_missing_bucket())
            || matches!(self.find(), Some(HdfsError::RPCError(class, _)) if remote(class))
    }

    /// Whether the requested range starts past the end of the file.
    pub fn is_past_the_end(&self) -> bool {
        let mut texts = chain(&self.error).map(ToString::to_string);
        self.status == 416 || texts.any(|text| text.starts_with("Wanted range starting at"))
    }

    /// Whether other credentials might succeed. S3 answers an expired token with 400.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status, 401 | 403)
            || (self.status == 400 && (self.code.is_empty() || self.code.contains("Token")))
    }

    fn is_missing_bucket(&self) -> bool {
        matches!(self.code.as_str(), "NoSuchBucket" | "ContainerNotFound" | "FilesystemNotFound")
    }

    fn find<E: StdError + 'static>(&self) -> Option<&E> {
        chain(&self.error).find_map(|error| error.downcast_ref())
    }

    /// The URL of the request, without its query. It may belong to a source of credentials.
    fn url(&self) -> Option<Url> {
        let text = self.error.to_string();
        let requests = text.split("Error performing ").skip(1);
        let mut urls = requests.filter_map(|text| Url::parse(text.split([' ', '?']).nth(1)?).ok());
        urls.find(Url::has_host)
    }

    fn server(&self) -> String {
        let named = |url: Url| format!("the server at {}", url.origin().ascii_serialization());
        self.url().map_or("the server".into(), named)
    }

    /// Builds the error `cannot {action} {location}: {cause}`, which holds no secret.
    pub fn explain(
        &self,
        action: &str,
        location: &Location,
        service: Service,
        settings: &Settings,
    ) -> Error {
        let (status, code, server) = (self.status, &self.code, self.server());
        let needs_the_file = service == Service::Hdfs || matches!(action, "read" | "delete");
        if self.is_missing_file() && needs_the_file {
            return Error::not_found("it does not exist").during(action, location);
        }
        let path = self.url().map(|url| url.path().to_owned()).unwrap_or_default();
        let cause = if METADATA_PATHS.iter().any(|start| path.starts_with(start)) {
            let key = service.property_prefix();
            format!("no credentials are set in the {key}* properties, and {server} gave none")
        } else if status == 0 {
            self.without_reply(service, settings)
        } else {
            let answer = format!("{status} {code}");
            format!("{} (HTTP {} from {server})", self.reason(), answer.trim())
        };
        Error::storage(cause).during(action, location)
    }

    /// The likely cause of an HTTP error reply.
    fn reason(&self) -> &'static str {
        match (self.status, self.code.as_str()) {
            _ if self.is_missing_bucket() => "the bucket does not exist",
            (_, "InvalidAccessKeyId") => "the access key is not known to the server",
            (_, "SignatureDoesNotMatch") => "the secret key is wrong",
            (_, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired") => {
                "the credentials have expired or are not valid"
            }
            (_, "RequestTimeTooSkewed") => "this machine's clock is wrong",
            (_, "AuthorizationHeaderMalformed") => "s3.region is probably wrong",
            (_, "InvalidObjectState" | "BlobArchived") => "it is archived, and must be restored",
            (_, "NoSuchUpload") => "the store dropped the upload",
            (404 | 405 | 501, _) => "check the endpoint and the bucket's name",
            (401, _) => "the credentials are missing, wrong or expired",
            (403, _) => "access is denied: check the credentials and what they permit",
            (429 | 503, _) => "the server is overloaded or unavailable, and retries did not help",
            (500.., _) => "the server failed, and retries did not help",
            (400, "") => "the server refused the request; check the endpoint",
            _ => "the server refused the request",
        }
    }

    /// The likely cause of a failure that has no HTTP status.
    fn without_reply(&self, service: Service, settings: &Settings) -> String {
        let (key, detail) = (service.property_prefix(), root_cause(&self.error, settings));
        let kind = self.find::<HttpError>().map(HttpError::kind);
        let (text, server) = (self.error.to_string(), self.server());
        if let Some(refusal) = self.find::<NotSigned>() {
            refusal.to_string()
        } else if let Some(handshake) = self.find::<Handshake>() {
            format!("cannot connect to {server}: {handshake}")
        } else if kind == Some(HttpErrorKind::Timeout) || self.find::<Elapsed>().is_some() {
            format!("{server} did not answer in time; see {key}request-timeout")
        } else if kind == Some(HttpErrorKind::Connect) {
            let route = settings.get(&format!("{key}proxy-uri")).map_or("network", |_| "proxy");
            format!("cannot connect to {server}; check the endpoint and the {route}: {detail}")
        } else if kind.is_some() {
            format!("the connection to {server} broke, and retries did not help: {detail}")
        } else if text.contains("Received redirect without LOCATION") {
            "the bucket is in another region: set s3.region".into()
        } else if let Some(HdfsError::IOError(_)) = self.find() {
            format!("cannot talk to the cluster; check the name node's address: {detail}")
        } else if service != Service::Hdfs && self.find::<Error>().is_none() {
            format!("the answer is not a store's; check the endpoint: {detail}")
        } else {
            detail
        }
    }
}

/// Builds the error for settings from which the library cannot build a client.
pub fn settings_error(error: &object_store::Error, settings: &Settings) -> Error {
    Error::invalid(format!("the storage settings are unusable: {}", root_cause(error, settings)))
}

fn chain(error: &object_store::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &(dyn StdError + 'static)), |&error| error.source())
}

/// The first line of the innermost error, without secrets, queries or markup.
fn root_cause(error: &object_store::Error, settings: &Settings) -> String {
    let text = settings.redact(&chain(error).last().map(ToString::to_string).unwrap_or_default());
    let line = text.split(['\n', '<']).next().unwrap_or_default();
    let words = line.split_whitespace().map(|word| match word.split_once('?') {
        Some((url, _)) if url.contains("://") => url,
        _ => word,
    });
    words.collect::<Vec<_>>().join(" ").chars().filter(|c| !c.is_control()).take(300).collect()
}
