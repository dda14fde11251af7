//! The clients for each kind of bucket, and where their credentials come from.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, S3ConditionalPut};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody, ReqwestConnector};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

use super::environment::{INSTANCE_CREDENTIALS, is_on, variable};
use super::odd_keys;
use super::profile::Profile;
use crate::{Error, Result};

/// A timeout covers a whole transfer. This one lets the largest file through at 1 Mbit/s.
const PATIENT_TIMEOUT: &str = "20m";

/// The sets of variables that give credentials. Without any, a client would go on to ask the metadata address.
const AWS_SOURCES: [&[&str]; 4] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &[
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ],
];
const GOOGLE_SOURCES: [&[&str]; 3] = [
    &["GOOGLE_APPLICATION_CREDENTIALS"],
    &["GOOGLE_SERVICE_ACCOUNT"],
    &["GOOGLE_SERVICE_ACCOUNT_KEY"],
];
const AZURE_SOURCES: [&[&str]; 5] = [
    &["AZURE_STORAGE_ACCOUNT_KEY"],
    &["AZURE_STORAGE_SAS_TOKEN"],
    &["AZURE_STORAGE_TOKEN"],
    &["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"],
    &[
        "AZURE_CLIENT_ID",
        "AZURE_TENANT_ID",
        "AZURE_FEDERATED_TOKEN_FILE",
    ],
];

pub(super) struct Clients {
    /// For small requests, which are better tried again than waited for.
    pub(super) quick: Arc<dyn ObjectStore>,
    pub(super) patient: Arc<dyn ObjectStore>,
    s3: Option<(AmazonS3, HttpClient)>,
}

fn has_any(sources: &[&[&str]]) -> bool {
    sources
        .iter()
        .any(|names| names.iter().all(|name| variable(name).is_some()))
}

/// Whoever names an http:// endpoint means it.
fn is_http(endpoint: Option<String>) -> bool {
    endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"))
}

impl Clients {
    /// `root` is a URL that ends with the name of its bucket.
    pub(super) fn new(root: &str) -> Result<Self> {
        let (scheme, bucket) = root.split_once("://").unwrap_or_default();
        let require = |has_credentials: bool, advice: &str| {
            if has_credentials || is_on(INSTANCE_CREDENTIALS) {
                return Ok(());
            }
            Err(Error::invalid(format!(
                "no credentials for {root}: set {advice}, or {INSTANCE_CREDENTIALS}=1 to use those of this machine's instance role"
            )))
        };
        let retry = RetryConfig {
            max_retries: 8,
            retry_timeout: Duration::from_secs(120),
            ..RetryConfig::default()
        };
        let clients = match scheme {
            "gs" => {
                require(has_any(&GOOGLE_SOURCES), "GOOGLE_APPLICATION_CREDENTIALS")?;
                Self::google(
                    GoogleCloudStorageBuilder::from_env()
                        .with_bucket_name(bucket)
                        .with_retry(retry),
                )
            }
            "az" => {
                require(
                    has_any(&AZURE_SOURCES) || is_on("AZURE_USE_AZURE_CLI"),
                    "AZURE_STORAGE_ACCOUNT_NAME with AZURE_STORAGE_ACCOUNT_KEY or AZURE_USE_AZURE_CLI=true",
                )?;
                Self::azure(
                    MicrosoftAzureBuilder::from_env()
                        .with_container_name(bucket)
                        .with_retry(retry),
                )
            }
            _ => {
                let has_source = has_any(&AWS_SOURCES) || is_on("AWS_SKIP_SIGNATURE");
                let profile = if has_source {
                    None
                } else {
                    variable("AWS_PROFILE")
                };
                require(
                    has_source || profile.is_some(),
                    "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                )?;
                let mut builder = AmazonS3Builder::from_env()
                    .with_bucket_name(bucket)
                    .with_retry(retry);
                if let Some(name) = profile {
                    builder = Profile::named(&name)?.configure(builder);
                }
                Self::s3(builder)
            }
        };
        clients.map_err(|error| Error::invalid(format!("{root}: {error}")))
    }

    fn google(builder: GoogleCloudStorageBuilder) -> object_store::Result<Self> {
        let patient = builder.clone().with_config(
            GoogleConfigKey::Client(ClientConfigKey::Timeout),
            PATIENT_TIMEOUT,
        );
        Ok(Self {
            quick: Arc::new(builder.build()?),
            patient: Arc::new(patient.build()?),
            s3: None,
        })
    }

    fn azure(mut builder: MicrosoftAzureBuilder) -> object_store::Result<Self> {
        if is_http(builder.get_config_value(&AzureConfigKey::Endpoint)) {
            builder = builder.with_allow_http(true);
        }
        let patient = builder.clone().with_config(
            AzureConfigKey::Client(ClientConfigKey::Timeout),
            PATIENT_TIMEOUT,
        );
        Ok(Self {
            quick: Arc::new(builder.build()?),
            patient: Arc::new(patient.build()?),
            s3: None,
        })
    }

    fn s3(mut builder: AmazonS3Builder) -> object_store::Result<Self> {
        let is_http = is_http(builder.get_config_value(&AmazonS3ConfigKey::Endpoint))
            || is_http(variable("AWS_ENDPOINT_URL_S3"));
        if is_http {
            builder = builder.with_allow_http(true);
        }
        builder = builder.with_conditional_put(S3ConditionalPut::ETagMatch);
        let patient = builder.clone().with_config(
            AmazonS3ConfigKey::Client(ClientConfigKey::Timeout),
            PATIENT_TIMEOUT,
        );
        let quick = odd_keys::build(builder)?;
        let plain =
            ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(is_http))?;
        Ok(Self {
            quick: Arc::new(quick.clone()),
            patient: Arc::new(odd_keys::build(patient)?),
            s3: (!is_on("AWS_SKIP_SIGNATURE")).then_some((quick, plain)),
        })
    }

    /// The library deletes even one object by S3's bulk request, which some servers lack. It has the retries, so it comes second.
    pub(super) async fn delete(&self, path: &Path) -> object_store::Result<()> {
        if self.delete_plainly(path).await == Some(true) {
            return Ok(());
        }
        self.quick.delete(path).await
    }

    async fn delete_plainly(&self, path: &Path) -> Option<bool> {
        let (s3, client) = self.s3.as_ref()?;
        let url = s3
            .signed_url(http::Method::DELETE, path, Duration::from_secs(900))
            .await
            .ok()?;
        let request = http::Request::delete(url.as_str())
            .body(HttpRequestBody::empty())
            .ok()?;
        Some(client.execute(request).await.ok()?.status().is_success())
    }
}
