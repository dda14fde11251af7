//! One request, from its head to its commit.
//!
//! A body that arrives while memory is short waits in a temporary file, so a slow sender holds nothing that others
//! need. Then it is decoded, a few at a time, and its text takes room in the queue until it is committed.

use std::io::{Read, Seek, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, Request};
use runlake_core::live::Writer;
use runlake_core::live::request::{self, BAD_ITEM, Decoded, Limits, Payload, Refusal, Signal};
use runlake_core::manifest::sha256;
use runlake_core::source::Receipt;
use runlake_store::Store;
use runlake_store::sync::lock;
use tempfile::{SpooledData, SpooledTempFile};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::ReceiveOptions;
use super::reply::{Fault, Protocol, Response, plain};
use crate::{IngestSummary, Result};

/// How long a body may take to arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a body waits for room before its sender is told to come back. Senders give up after ten seconds.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a failed commit shows in `/health`. A balancer sends nothing meanwhile that could mend it.
const UNHEALTHY: Duration = Duration::from_secs(30);
/// The room in the queue that even an empty request takes.
const LEAST_ROOM: usize = 4 << 10;
/// The memory for all bodies that are not decoded yet. One that finds no more room goes on in a file.
const IN_MEMORY_BYTES: usize = 16 << 20;
/// How many bodies are decoded at a time.
const DECODERS: usize = 2;
/// How much of a refused body is still read. A sender that is cut off sees no reply, and tries again.
const DISCARDED_BYTES: usize = 256 << 20;

/// How much text may wait for its commit. A longer body waits there alone.
const QUEUE_BYTES: usize = 48 << 20;

/// Langfuse's SDKs put this before OTLP's paths.
const LANGFUSE_PREFIX: &str = "/api/public/otel";
/// A flag and a length come before a message of gRPC.
const GRPC_PREFIX: usize = 5;
const SIGNALS: [(&str, &str, Signal); 3] = [
    (
        "/v1/traces",
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        Signal::Traces,
    ),
    (
        "/v1/logs",
        "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        Signal::Logs,
    ),
    (
        "/v1/metrics",
        "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        Signal::Metrics,
    ),
];

pub(super) struct Handler {
    writer: Writer,
    limits: Limits,
    /// Hashes are compared, so that the time taken tells nothing of the token.
    token_hash: Option<String>,
    /// A permit for each byte of the bodies in memory.
    memory: Arc<Semaphore>,
    decoders: Arc<Semaphore>,
    /// A permit for each byte of text that may wait for its commit.
    room: Arc<Semaphore>,
    /// When the last commit failed, if it did.
    failed: Arc<Mutex<Option<Instant>>>,
}

fn header<'h>(head: &'h Parts, name: &str) -> &'h str {
    head.headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .trim()
}

/// The token of an `Authorization` header. In Basic authentication it is the password, which is Langfuse's secret key.
fn token(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, given) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = base64::prelude::BASE64_STANDARD.decode(given.trim()).ok()?;
        let colon = pair.iter().position(|byte| *byte == b':')?;
        return Some(pair[colon + 1..].into());
    }
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| given.trim().into())
}

impl Handler {
    pub(super) fn start(
        store: &Store,
        options: &ReceiveOptions,
        mut report: impl FnMut(&Result<IngestSummary>) + Send + 'static,
    ) -> Result<Self> {
        let failed = Arc::new(Mutex::new(None));
        let health = failed.clone();
        let writer = Writer::start(store, &options.ingest, move |outcome| {
            *lock(&health) = outcome.is_err().then(Instant::now);
            report(outcome);
        })?;
        Ok(Self {
            writer,
            limits: Limits {
                body_bytes: (options.max_body_mib as usize) << 20,
            },
            token_hash: options
                .token
                .as_ref()
                .map(|token| sha256(token.as_bytes()).unwrap_or_default()),
            memory: Arc::new(Semaphore::new(IN_MEMORY_BYTES)),
            decoders: Arc::new(Semaphore::new(DECODERS)),
            room: Arc::new(Semaphore::new(QUEUE_BYTES)),
            failed,
        })
    }

    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response {
        let (head, mut body) = request.into_parts();
        if head.uri.path() == "/health" && [Method::GET, Method::HEAD].contains(&head.method) {
            let is_failing = lock(&self.failed).is_some_and(|failed| failed.elapsed() < UNHEALTHY);
            return if is_failing {
                plain(503, "the last commit failed\n")
            } else {
                plain(200, "ok\n")
            };
        }
        let media_type = header(&head, "content-type")
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        let protocol = match media_type.as_str() {
            "application/grpc" | "application/grpc+proto" => Protocol::Grpc,
            _ if head.uri.path() == "/v1/records" => Protocol::Records,
            "application/x-protobuf" | "application/protobuf" => Protocol::Protobuf,
            _ => Protocol::Json,
        };
        let admitted = self.admit(&head, protocol, &media_type);
        // Such a sender holds its body back until it is read from.
        let holds_back = admitted.is_err() && head.headers.contains_key("expect");
        let outcome = match admitted {
            Ok(payload) => self.take(&mut body, protocol, payload).await,
            Err(fault) => Err(fault),
        };
        if outcome.is_err() && !holds_back {
            timeout(QUEUE_TIMEOUT, discard(body)).await.ok();
        }
        protocol.reply(outcome, head.uri.path())
    }

    /// What the body should be, if the head is acceptable.
    fn admit(&self, head: &Parts, protocol: Protocol, media_type: &str) -> Result<Payload, Fault> {
        // Browsers add one of these to whatever a page sends, and pages cannot take them off.
        if ["origin", "sec-fetch-site"]
            .iter()
            .any(|name| head.headers.contains_key(*name))
        {
            return Err(Fault::FromPage);
        }
        let given = token(header(head, "authorization"));
        if self.token_hash.is_some()
            && given.and_then(|token| sha256(&token[..]).ok()) != self.token_hash
        {
            return Err(Fault::NoToken);
        }
        let path = head.uri.path();
        let path = path.strip_prefix(LANGFUSE_PREFIX).unwrap_or(path);
        let signal = SIGNALS.iter().find(|(http, grpc, _)| {
            path == *if protocol == Protocol::Grpc {
                grpc
            } else {
                http
            }
        });
        let payload = match (protocol, signal) {
            (Protocol::Records, _) => Payload::Records,
            (_, None) => return Err(Fault::NoSuchPath),
            (Protocol::Json, Some((.., signal))) => Payload::Json(*signal),
            (_, Some((.., signal))) => Payload::Protobuf(*signal),
        };
        if head.method != Method::POST {
            return Err(Fault::NotPost);
        }
        if protocol == Protocol::Json && media_type != "application/json" {
            return Err(Fault::Unsupported(
                "the content type must be application/x-protobuf or application/json",
            ));
        }
        let encoding = header(
            head,
            if protocol == Protocol::Grpc {
                "grpc-encoding"
            } else {
                "content-encoding"
            },
        );
        if !["", "identity", "gzip", "zstd"]
            .iter()
            .any(|known| encoding.eq_ignore_ascii_case(known))
        {
            return Err(Fault::Unsupported(
                "the encoding must be gzip, zstd or none",
            ));
        }
        if header(head, "content-length")
            .parse()
            .is_ok_and(|length: u64| length > (self.limits.body_bytes + GRPC_PREFIX) as u64)
        {
            return Err(self.limits.body_too_large().into());
        }
        Ok(payload)
    }

    async fn take(
        &self,
        body: &mut Incoming,
        protocol: Protocol,
        payload: Payload,
    ) -> Result<Receipt, Fault> {
        let limits = self.limits;
        let spooled = timeout(BODY_TIMEOUT, spool(body, &self.memory, limits))
            .await
            .map_err(|_| Fault::Retry("the body came too slowly"))??;
        let queue = async {
            let decoder = self.decoders.clone().acquire_owned().await.ok()?;
            let decoding = tokio::task::spawn_blocking(move || {
                (decode(spooled, protocol, payload, limits), decoder)
            });
            // The next body is decoded only once this one has room.
            let (decoded, _decoder) = decoding.await.ok()?;
            let bytes = decoded.as_ref().map_or(0, |decoded| {
                decoded.record_bytes.clamp(LEAST_ROOM, QUEUE_BYTES)
            });
            Some((
                decoded,
                self.room
                    .clone()
                    .acquire_many_owned(bytes as u32)
                    .await
                    .ok()?,
            ))
        };
        let queued = timeout(QUEUE_TIMEOUT, queue).await.ok().flatten();
        let (decoded, room) = queued.ok_or(Fault::Retry("the queue is full"))?;
        let Decoded {
            text, bad_items, ..
        } = decoded?;
        let (answer, answered) = oneshot::channel();
        let source = if payload == Payload::Records {
            "receive/records"
        } else {
            "receive/otlp"
        };
        self.writer.submit(source, text, move |outcome| {
            drop(room);
            answer.send(outcome).ok();
        });
        // The cause names our paths, so it goes to our own log alone.
        let mut receipt = answered
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Fault::Retry("the store cannot be written"))?;
        receipt.rejected += bad_items;
        receipt.reason = receipt.reason.or((bad_items > 0).then(|| BAD_ITEM.into()));
        Ok(receipt)
    }
}

const NO_SPOOL: Fault = Fault::Retry("the body cannot be kept");

/// A body that has arrived.
struct Spooled {
    file: SpooledTempFile,
    /// Its share of the memory, if it is there.
    _held: Option<OwnedSemaphorePermit>,
}

async fn spool(
    body: &mut Incoming,
    memory: &Arc<Semaphore>,
    limits: Limits,
) -> Result<Spooled, Fault> {
    let mut file = tempfile::spooled_tempfile(usize::MAX);
    let mut held = None::<OwnedSemaphorePermit>;
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        let part = frame
            .map_err(|_| Fault::Retry("the body broke off"))?
            .into_data()
            .unwrap_or_default();
        length += part.len();
        if length > limits.body_bytes + GRPC_PREFIX {
            return Err(limits.body_too_large().into());
        }
        if !file.is_rolled() {
            match (
                memory.clone().try_acquire_many_owned(part.len() as u32),
                &mut held,
            ) {
                (Ok(more), Some(held)) => held.merge(more),
                (Ok(first), None) => held = Some(first),
                (Err(_), _) => {
                    file.roll().map_err(|_| NO_SPOOL)?;
                    held = None;
                }
            }
        }
        file.write_all(&part).map_err(|_| NO_SPOOL)?;
    }
    Ok(Spooled { file, _held: held })
}

async fn discard(mut body: Incoming) {
    let mut length = 0;
    while let Some(Ok(frame)) = body.frame().await {
        length += frame.data_ref().map_or(0, |part| part.len());
        if length > DISCARDED_BYTES {
            return;
        }
    }
}

fn decode(
    spooled: Spooled,
    protocol: Protocol,
    payload: Payload,
    limits: Limits,
) -> Result<Decoded, Fault> {
    let mut body = match spooled.file.into_inner() {
        SpooledData::InMemory(bytes) => bytes.into_inner(),
        SpooledData::OnDisk(mut file) => {
            let mut body = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut body))
                .map_err(|_| NO_SPOOL)?;
            body
        }
    };
    if protocol == Protocol::Grpc {
        let prefix = body.split_first_chunk::<GRPC_PREFIX>();
        if prefix.is_none_or(|([_, length @ ..], message)| {
            u32::from_be_bytes(*length) as usize != message.len()
        }) {
            return Err(Refusal::Malformed("the body is not one message of gRPC".into()).into());
        }
        body.drain(..GRPC_PREFIX);
    }
    Ok(request::decode(body, payload, limits)?)
}
