//! The replies that the OTLP specification fixes, in each protocol.

use std::convert::Infallible;

use base64::Engine;
use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use prost::Message;
use runlake_core::live::request::Refusal;
use runlake_core::source::Receipt;
use serde_json::json;

pub(super) type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

const RETRY_SECONDS: i64 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Grpc,
    Protobuf,
    Json,
    /// `/v1/records`.
    Records,
}

/// Why nothing of a request is acknowledged. Senders try again only after `Retry`.
pub(super) enum Fault {
    FromPage,
    NoToken,
    NoSuchPath,
    NotPost,
    Unsupported(&'static str),
    Refused(Refusal),
    Retry(&'static str),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Fault {
    /// The status of HTTP, the code of gRPC, and the message.
    fn parts(&self) -> (u16, i32, &str) {
        match self {
            Self::FromPage => (403, 7, "requests from web pages are refused"),
            Self::NoToken => (
                401,
                16,
                "send the receiver's token as `Authorization: Bearer TOKEN`",
            ),
            Self::NoSuchPath => (
                404,
                12,
                "the paths are /v1/traces, /v1/logs, /v1/metrics, /v1/records and /health",
            ),
            Self::NotPost => (405, 12, "the method must be POST"),
            Self::Unsupported(message) => (415, 12, message),
            Self::Refused(Refusal::TooLarge(message)) => (413, 8, message),
            Self::Refused(Refusal::Malformed(message)) => (400, 3, message),
            Self::Retry(message) => (503, 14, message),
        }
    }
}

/// The response of each of the three services.
#[derive(Message)]
struct Exported {
    #[prost(message, optional, tag = 1)]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = 1)]
    rejected: i64,
    #[prost(string, tag = 2)]
    error_message: String,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(int32, tag = 1)]
    code: i32,
    #[prost(string, tag = 2)]
    message: String,
    #[prost(message, repeated, tag = 3)]
    details: Vec<RetryDetail>,
}

/// A `google.protobuf.Any` that holds a `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryDetail {
    #[prost(string, tag = 1)]
    type_url: String,
    #[prost(message, required, tag = 2)]
    value: RetryInfo,
}

#[derive(Message)]
struct RetryInfo {
    /// A `google.protobuf.Duration` of whole seconds is encoded like a wrapped integer.
    #[prost(message, required, tag = 1)]
    retry_delay: i64,
}

fn response(status: u16, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed());
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    set(response.headers_mut(), "content-type", content_type);
    response
}

fn set(headers: &mut HeaderMap, name: &'static str, value: impl ToString) {
    if let Ok(value) = HeaderValue::try_from(value.to_string()) {
        headers.insert(HeaderName::from_static(name), value);
    }
}

pub(super) fn plain(status: u16, text: &'static str) -> Response {
    response(status, "text/plain", text)
}

fn json(status: u16, body: serde_json::Value) -> Response {
    response(status, "application/json", body.to_string())
}

impl Protocol {
    pub(super) fn reply(self, outcome: Result<Receipt, Fault>, path: &str) -> Response {
        match outcome {
            Ok(receipt) => self.success(receipt, path),
            Err(fault) => self.failure(&fault),
        }
    }

    fn success(self, receipt: Receipt, path: &str) -> Response {
        let partial_success = (receipt.rejected > 0).then(|| PartialSuccess {
            rejected: receipt.rejected as i64,
            error_message: receipt.reason.clone().unwrap_or_default(),
        });
        match (self, partial_success) {
            (Self::Records, Some(_)) if receipt.accepted == 0 => json(400, json!(receipt)),
            (Self::Records, _) => json(200, json!(receipt)),
            (Self::Json, None) => json(200, json!({})),
            (Self::Json, Some(partial)) => {
                let rejected = match path {
                    "/v1/traces" => "rejectedSpans",
                    "/v1/logs" => "rejectedLogRecords",
                    _ => "rejectedDataPoints",
                };
                json(
                    200,
                    json!({"partialSuccess": {rejected: partial.rejected.to_string(), "errorMessage": partial.error_message}}),
                )
            }
            (Self::Protobuf, partial_success) => response(
                200,
                "application/x-protobuf",
                Exported { partial_success }.encode_to_vec(),
            ),
            (Self::Grpc, partial_success) => {
                let message = Exported { partial_success }.encode_to_vec();
                let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
                let mut trailers = HeaderMap::new();
                set(&mut trailers, "grpc-status", 0);
                response(200, "application/grpc", framed).map(|body| {
                    // Without a length, so that the trailers end the stream.
                    body.map_frame(|frame| frame)
                        .with_trailers(std::future::ready(Some(Ok(trailers))))
                        .boxed()
                })
            }
        }
    }

    fn failure(self, fault: &Fault) -> Response {
        let (http_status, code, message) = fault.parts();
        let retry = matches!(fault, Fault::Retry(_)).then(|| RetryDetail {
            type_url: "type.googleapis.com/google.rpc.RetryInfo".into(),
            value: RetryInfo {
                retry_delay: RETRY_SECONDS,
            },
        });
        let status = Status {
            code,
            message: message.into(),
            details: Vec::from_iter(retry),
        }
        .encode_to_vec();
        let mut response = match self {
            Self::Json | Self::Records => {
                json(http_status, json!({"code": code, "message": message}))
            }
            Self::Protobuf => response(http_status, "application/x-protobuf", status),
            Self::Grpc => {
                let mut response = response(200, "application/grpc", "");
                let headers = response.headers_mut();
                set(headers, "grpc-status", code);
                set(
                    headers,
                    "grpc-message",
                    message.replace(
                        |letter| !(' '..='~').contains(&letter) || letter == '%',
                        "?",
                    ),
                );
                set(
                    headers,
                    "grpc-status-details-bin",
                    base64::prelude::BASE64_STANDARD_NO_PAD.encode(status),
                );
                set(headers, "grpc-accept-encoding", "gzip,zstd");
                return response;
            }
        };
        match fault {
            Fault::Retry(_) => set(response.headers_mut(), "retry-after", RETRY_SECONDS),
            Fault::NoToken => set(response.headers_mut(), "www-authenticate", "Bearer"),
            Fault::NotPost => set(response.headers_mut(), "allow", "POST"),
            _ => {}
        }
        response
    }
}
