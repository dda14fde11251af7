//! `AWS_PROFILE`, by way of the AWS CLI, which knows every kind of login: keys, SSO, roles and helper programs.

use std::process::{Command, Stdio};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::environment::{INSTANCE_CREDENTIALS, is_on};
use crate::{Error, Result};

/// Credentials are renewed this long before they expire.
const MARGIN: TimeDelta = TimeDelta::minutes(5);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Login {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

pub(super) struct Profile {
    name: String,
    login: Mutex<Login>,
}

impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// What `aws configure` prints.
fn ask(profile: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("aws");
    command
        .arg("configure")
        .args(arguments)
        .env("AWS_PROFILE", profile)
        .stdin(Stdio::null());
    if !is_on(INSTANCE_CREDENTIALS) {
        command.env("AWS_EC2_METADATA_DISABLED", "true");
    }
    let output = command.output().map_err(|error| {
        Error::invalid(format!(
            "AWS_PROFILE needs version 2 of the AWS CLI, and `aws` cannot be run: {error}"
        ))
    })?;
    if !output.status.success() {
        let problem = String::from_utf8_lossy(&output.stderr);
        return Err(Error::unavailable(format!(
            "no credentials for the AWS profile `{profile}`: {}",
            problem.trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn log_in(profile: &str) -> Result<Login> {
    serde_json::from_str(&ask(
        profile,
        &["export-credentials", "--format", "process"],
    )?)
    .map_err(|_| {
        Error::unavailable(format!(
            "the AWS CLI gave no credentials for the profile `{profile}`"
        ))
    })
}

impl Profile {
    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            login: Mutex::new(log_in(name)?),
        })
    }

    /// Gives `builder` the credentials, and the region and endpoint unless variables have set those.
    pub(super) fn configure(self, mut builder: AmazonS3Builder) -> AmazonS3Builder {
        for (key, setting) in [
            (AmazonS3ConfigKey::Region, "region"),
            (AmazonS3ConfigKey::Endpoint, "endpoint_url"),
        ] {
            if builder.get_config_value(&key).is_none()
                && let Ok(value) = ask(&self.name, &["get", setting])
            {
                builder = builder.with_config(key, value);
            }
        }
        builder.with_credentials(Arc::new(self))
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Profile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut login = self.login.lock().await;
        if login
            .expiration
            .is_some_and(|end| end < Utc::now() + MARGIN)
        {
            *login = tokio::task::block_in_place(|| log_in(&self.name)).map_err(|error| {
                object_store::Error::Generic {
                    store: "S3",
                    source: error.into(),
                }
            })?;
        }
        Ok(Arc::new(AwsCredential {
            key_id: login.access_key_id.clone(),
            secret_key: login.secret_access_key.clone(),
            token: login.session_token.clone(),
        }))
    }
}
