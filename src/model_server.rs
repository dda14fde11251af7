//! A client for one endpoint of an OpenAI-compatible server: its key, its retries and its errors.

use std::time::Duration;

use bytes::Bytes;
use reqwest::StatusCode;
use runlake_formats::text::clip;
use serde_json::Value;

use crate::{Error, Result};

const ATTEMPTS: u32 = 7;
/// How long a server that throttles is waited for, unless it says. Most count by the minute.
const THROTTLED: Duration = Duration::from_secs(75);
/// How often a request may fail with a 500 before its texts are suspected.
const SUSPECT_AFTER: u32 = 2;
/// A server that asks for a longer wait than this is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Endpoint {
    http: reqwest::Client,
    url: reqwest::Url,
    key: Option<String>,
    key_variable: &'static str,
}

enum Attempt {
    Done(Bytes),
    /// The request as it stands will never be taken.
    Refused(String),
    Retry {
        reason: String,
        status: Option<StatusCode>,
        asked: Option<Duration>,
    },
}

/// When a request is tried again.
#[derive(Default)]
struct Retries {
    waited: Duration,
}

impl Retries {
    /// How long to wait after the failure of `attempt`, which counts from 1. `None` is to give up.
    fn wait_after(
        &mut self,
        attempt: u32,
        status: Option<StatusCode>,
        asked: Option<Duration>,
    ) -> Option<Duration> {
        let is_throttled = status == Some(StatusCode::TOO_MANY_REQUESTS) && self.waited < THROTTLED;
        if (attempt >= ATTEMPTS && !is_throttled) || asked > Some(LONGEST_WAIT) {
            return None;
        }
        let backoff =
            Duration::from_millis(rand::random_range(100..200) << attempt.min(ATTEMPTS - 1));
        let wait = asked.filter(|asked| !asked.is_zero()).unwrap_or(backoff);
        self.waited += wait;
        Some(wait)
    }
}

fn is_loopback(url: &reqwest::Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse();
    host == "localhost" || address.is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// The key to send to `url`, from the environment. OpenAI's goes only to OpenAI, and none goes in clear over a network.
fn key_for(
    url: &reqwest::Url,
    own_variable: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>> {
    let host = url.host_str().unwrap_or_default();
    let mut key = variable(own_variable);
    if key.is_none() && host == "api.openai.com" {
        key = variable("OPENAI_API_KEY");
    }
    if key.is_some() && url.scheme() != "https" && !is_loopback(url) {
        return Err(Error::invalid(format!(
            "the API key would go to {host} in clear; use an https:// endpoint"
        )));
    }
    Ok(key)
}

impl Endpoint {
    /// `base` ends in `/v1`, and `path` follows it. The key is that of the environment's `key_variable`.
    pub(crate) fn new(
        base: &str,
        path: &[&str],
        timeout: Duration,
        key_variable: &'static str,
    ) -> Result<Self> {
        let invalid = || Error::invalid("the endpoint is not a URL like http://127.0.0.1:8080/v1");
        let mut url = reqwest::Url::parse(base)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .ok_or_else(invalid)?;
        url.path_segments_mut()
            .map_err(|()| invalid())?
            .pop_if_empty()
            .extend(path);
        // A redirect would send the texts to an address that the user did not name.
        let http = reqwest::Client::builder()
            .timeout(timeout)
            .redirect(reqwest::redirect::Policy::none());
        let key = key_for(&url, key_variable, |name| {
            std::env::var(name).ok().filter(|key| !key.is_empty())
        })?;
        Ok(Self {
            http: http.build().map_err(Error::unavailable)?,
            url,
            key: key.map(|key| key.trim().into()),
            key_variable,
        })
    }

    pub(crate) fn is_on_this_machine(&self) -> bool {
        is_loopback(&self.url)
    }

    /// The body of the answer, or why the server will never take `request`. `probe` is one that any server takes.
    pub(crate) async fn post(
        &self,
        request: &Value,
        probe: &Value,
    ) -> Result<Result<Bytes, String>> {
        let mut retries = Retries::default();
        for attempt in 1.. {
            let (reason, status, asked) = match self.attempt(request).await? {
                Attempt::Done(body) => return Ok(Ok(body)),
                Attempt::Refused(reason) => return Ok(Err(reason)),
                Attempt::Retry {
                    reason,
                    status,
                    asked,
                } => (reason, status, asked),
            };
            // Ollama fails at some texts every time. A server that is down fails at any.
            if status == Some(StatusCode::INTERNAL_SERVER_ERROR)
                && attempt >= SUSPECT_AFTER
                && let Attempt::Done(_) = self.attempt(probe).await?
            {
                match self.attempt(request).await? {
                    Attempt::Done(body) => return Ok(Ok(body)),
                    Attempt::Retry { status: again, .. } if again != status => {}
                    _ => return Ok(Err(reason)),
                }
            }
            let Some(wait) = retries.wait_after(attempt, status, asked) else {
                return Err(self.failure(&format!("{reason} (tried {attempt} times)")));
            };
            tokio::time::sleep(wait).await;
        }
        Err(Error::internal("the attempts ran out"))
    }

    async fn attempt(&self, request: &Value) -> Result<Attempt> {
        let request = self.http.post(self.url.clone()).json(request);
        let request = self
            .key
            .iter()
            .fold(request, |request, key| request.bearer_auth(key));
        let exchange = async {
            let response = request.send().await?;
            Ok::<_, reqwest::Error>((
                response.status(),
                retry_after(response.headers()),
                response.bytes().await?,
            ))
        };
        let (status, wait, body) = match exchange.await.map_err(reqwest::Error::without_url) {
            Ok(answer) => answer,
            Err(error) if error.is_builder() => {
                return Err(self.failure("the API key cannot be sent in a header"));
            }
            Err(error) => {
                let cause =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                        error.source()
                    })
                    .last();
                return Ok(Attempt::Retry {
                    reason: cause.map(ToString::to_string).unwrap_or_default(),
                    status: None,
                    asked: None,
                });
            }
        };
        if status.is_success() {
            return Ok(Attempt::Done(body));
        }
        let reason = format!(
            "{status}: {}",
            clip(self.scrubbed(&String::from_utf8_lossy(&body)).trim(), 300)
        );
        // llama.cpp answers 500 to a text that is too long for it.
        let too_long = ["too large", "too long"]
            .iter()
            .any(|words| reason.contains(words));
        match status {
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => Ok(Attempt::Refused(reason)),
            StatusCode::INTERNAL_SERVER_ERROR if too_long => Ok(Attempt::Refused(reason)),
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429) => {
                Ok(Attempt::Retry {
                    reason,
                    status: Some(status),
                    asked: wait,
                })
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.failure(&format!(
                "{reason} (the key is read from {})",
                self.key_variable
            ))),
            _ => Err(self.failure(&reason)),
        }
    }

    /// Servers quote a wrong key back.
    fn scrubbed(&self, text: &str) -> String {
        self.key.iter().fold(text.into(), |text: String, key| {
            text.replace(key, runlake_json::redact::MARKER)
        })
    }

    pub(crate) fn failure(&self, problem: &str) -> Error {
        Error::unavailable(format!(
            "{}{}: {}",
            self.url.origin().ascii_serialization(),
            self.url.path(),
            self.scrubbed(problem)
        ))
    }
}

/// `Retry-After`, as seconds or as a date.
fn retry_after(headers: &reqwest::header::HeaderMap) -> Option<Duration> {
    let value = headers.get(reqwest::header::RETRY_AFTER)?.to_str().ok()?;
    let until = || {
        Some(
            (chrono::DateTime::parse_from_rfc2822(value).ok()?.to_utc() - chrono::Utc::now())
                .to_std()
                .unwrap_or_default(),
        )
    };
    value
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .or_else(until)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_only_where_it_is_safe() {
        let sent = |url: &str, set: &str| {
            key_for(&url.parse().unwrap(), "RUNLAKE_EMBED_API_KEY", |name| {
                (name == set).then(|| "key".into())
            })
            .ok()
            .map(|key| key.is_some())
        };
        assert_eq!(
            sent("https://api.openai.com/v1", "OPENAI_API_KEY"),
            Some(true)
        );
        assert_eq!(
            sent("https://api.openai.com.example/v1", "OPENAI_API_KEY"),
            Some(false)
        );
        assert_eq!(
            sent("http://127.0.0.1:8080/v1", "OPENAI_API_KEY"),
            Some(false)
        );
        assert_eq!(
            sent("http://[::1]:8080/v1", "RUNLAKE_EMBED_API_KEY"),
            Some(true)
        );
        assert_eq!(
            sent("http://models.example/v1", "RUNLAKE_EMBED_API_KEY"),
            None
        );
        assert_eq!(sent("http://models.example/v1", ""), Some(false));
    }

    #[test]
    fn throttling_without_retry_after_is_waited_out_for_a_minute() {
        let waited = |status| {
            let mut retries = Retries::default();
            let waits =
                (1..100).map_while(|attempt| retries.wait_after(attempt, Some(status), None));
            waits.sum::<Duration>().as_secs()
        };
        assert!((60..120).contains(&waited(StatusCode::TOO_MANY_REQUESTS)));
        assert!(waited(StatusCode::BAD_GATEWAY) < 30);
    }
}
