//! S3 keys with an empty segment, such as `logs//a.jsonl`, which a prefix that ends in `/` gives.
//!
//! The library has no name for such a key, and fails the whole listing. So each empty segment
//! is filled with a marker in listings, and emptied again in requests.

use std::sync::{Arc, OnceLock};

use http::header::AUTHORIZATION;
use object_store::ClientOptions;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// A character for private use.
const MARKER: &str = "\u{e000}";
const MARKER_IN_URL: &str = "%EE%80%80";

/// The library's name for `key`.
pub(super) fn fill(key: &str) -> String {
    let filled = format!("/{key}")
        .replace("//", &format!("/{MARKER}/"))
        .replace("//", &format!("/{MARKER}/"));
    filled[1..].into()
}

/// The key that the library calls `name`.
pub(super) fn empty(name: &str) -> String {
    name.replace(MARKER, "")
}

pub(super) fn build(builder: AmazonS3Builder) -> object_store::Result<AmazonS3> {
    let credentials = Arc::new(OnceLock::new());
    let client = builder
        .with_http_connector(Connector(credentials.clone()))
        .build()?;
    credentials.set(client.credentials().clone()).ok();
    Ok(client)
}

#[derive(Debug)]
struct Connector(Arc<OnceLock<AwsCredentialProvider>>);

#[derive(Debug)]
struct Service {
    client: HttpClient,
    credentials: Arc<OnceLock<AwsCredentialProvider>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service {
            client,
            credentials: self.0.clone(),
        }))
    }
}

fn failure(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

impl Service {
    /// The signature covers the URL. The region is in the old one, as `Credential=key/date/region/s3/...`.
    async fn sign_again(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        let old = request.headers_mut().remove(AUTHORIZATION);
        let region = old
            .as_ref()
            .and_then(|old| old.to_str().ok()?.rsplit('/').nth(2));
        if let Some((region, credentials)) = region.zip(self.credentials.get()) {
            let credential = credentials.get_credential().await.map_err(failure)?;
            AwsAuthorizer::new(&credential, "s3", region).authorize(request, None);
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = request.uri().to_string();
        if url.contains(MARKER_IN_URL) {
            *request.uri_mut() = url.replace(MARKER_IN_URL, "").parse().map_err(failure)?;
            self.sign_again(&mut request).await?;
        }
        let response = self.client.execute(request).await?;
        if !url.contains("list-type=2") {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let listing = String::from_utf8_lossy(&body);
        let filled = listing
            .split_inclusive(['<', '>'])
            .scan("", |before, part| {
                let is_name = matches!(std::mem::replace(before, part), "Key>" | "Prefix>");
                Some(if is_name { fill(part) } else { part.into() })
            });
        Ok(HttpResponse::from_parts(
            head,
            filled.collect::<String>().into(),
        ))
    }
}
