//! S3 keys that the library has no name for. One of them would fail a whole listing.
//!
//! | a key with | such as | has in listings, and loses again in requests |
//! | --- | --- | --- |
//! | an empty segment | `logs//a.jsonl` | a marker as that segment |
//! | a control character | a tab | another character in its place |
//! | a segment of dots | `logs/./a.jsonl` | a marker before the dots |
//!
//! The HTTP client takes a segment of dots out of any URL, so a request for such a key fails and the others go on.

use std::sync::{Arc, OnceLock};

use http::header::AUTHORIZATION;
use object_store::ClientOptions;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// A character for private use. The control characters are moved to the places after it.
const MARKER: char = '\u{e000}';

fn stand_in(control: char) -> char {
    char::from_u32(u32::from(MARKER) + 1 + u32::from(control)).unwrap_or(MARKER)
}

fn controls() -> impl Iterator<Item = char> {
    ('\0'..='\u{7f}').filter(char::is_ascii_control)
}

/// The library's name for `key`.
pub(super) fn fill(key: &str) -> String {
    let mut filled = String::new();
    for segment in key.split_inclusive('/') {
        if ["/", ".", "./", "..", "../"].contains(&segment) {
            filled.push(MARKER);
        }
        filled.extend(segment.chars().map(|own| {
            if own.is_ascii_control() {
                stand_in(own)
            } else {
                own
            }
        }));
    }
    filled
}

/// The same for a key as XML has it, where a control character is a reference such as `&#x9;`.
fn fill_in_xml(key: &str) -> String {
    let mut key = key.to_string();
    if key.contains("&#") {
        for control in controls() {
            let code = u32::from(control);
            for reference in [
                format!("&#{code};"),
                format!("&#x{code:x};"),
                format!("&#x{code:X};"),
                format!("&#x{code:02x};"),
            ] {
                key = key.replace(&reference, &control.to_string());
            }
        }
    }
    fill(&key)
}

/// The key that the library calls `name`.
pub(super) fn empty(name: &str) -> String {
    let original = |own: char| {
        controls()
            .find(|control| stand_in(*control) == own)
            .unwrap_or(own)
    };
    name.chars()
        .filter(|own| *own != MARKER)
        .map(original)
        .collect()
}

/// The same for a name inside a URL.
fn empty_in_url(url: &str) -> String {
    let encoded =
        |own: char| String::from_iter(own.to_string().bytes().map(|byte| format!("%{byte:02X}")));
    let mut url = url.replace(&encoded(MARKER), "");
    for control in controls() {
        url = url.replace(&encoded(stand_in(control)), &encoded(control));
    }
    url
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
        // The marker and the characters after it begin so in a URL.
        if url.contains("%EE%8") {
            *request.uri_mut() = empty_in_url(&url).parse().map_err(failure)?;
            if request
                .uri()
                .path()
                .split('/')
                .any(|segment| [".", ".."].contains(&segment))
            {
                let problem = "a key with `.` or `..` as a segment cannot be asked for; copy the object to another key";
                return Err(failure(std::io::Error::other(problem)));
            }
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
                Some(if is_name {
                    fill_in_xml(part.trim_end_matches('<')) + "<"
                } else {
                    part.into()
                })
            });
        Ok(HttpResponse::from_parts(
            head,
            filled.collect::<String>().into(),
        ))
    }
}
