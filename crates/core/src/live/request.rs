//! From the body of a request to the text that is ingested, within fixed bounds of memory.

use std::cell::Cell;
use std::io::{self, Read, Write};

use opentelemetry_proto::tonic::logs::v1::LogsData;
use opentelemetry_proto::tonic::metrics::v1::MetricsData;
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use runlake_formats::formats::otlp;
use runlake_formats::reader::holds_counts;
use runlake_json::json::{self, Json, Node};

use crate::source::as_utf8;

/// The largest body of a request, before and after it is unpacked. The other limits follow from it.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub body_bytes: usize,
}

impl Limits {
    /// The most text that one body may become.
    fn text_bytes(self) -> usize {
        3 * self.body_bytes
    }

    /// The most messages in a body of protobuf, at any depth. Two bytes can make one that takes 300 in memory.
    fn messages(self) -> usize {
        self.body_bytes / 28
    }

    pub fn body_too_large(self) -> Refusal {
        Refusal::TooLarge(format!(
            "the body is larger than the limit of {} MiB, packed or unpacked; send smaller batches",
            self.body_bytes >> 20
        ))
    }

    fn text_too_large(self) -> Refusal {
        Refusal::TooLarge(format!(
            "as JSON, with its resource in each item, the body exceeds the limit of {} MiB; send smaller batches",
            self.text_bytes() >> 20
        ))
    }
}

/// The deepest nesting that the decoder takes.
const MAX_DEPTH: usize = 100;
/// A line of so many items stays in the cache while it is opened.
const ITEMS_PER_LINE: usize = 64;
/// The most memory that a thread keeps for its next request.
const SPARE_BYTES: usize = 8 << 20;

/// What a request needs only while it is decoded. New memory for each would have to be faulted in.
#[derive(Default)]
struct Spare {
    json: Vec<u8>,
    nodes: Vec<Node>,
}

thread_local! {
    static SPARE: Cell<Spare> = Cell::default();
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Signal {
    Traces,
    Logs,
    Metrics,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Payload {
    Protobuf(Signal),
    Json(Signal),
    /// Any JSON that `ingest` takes.
    Records,
}

/// Why a request fails for good.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    TooLarge(String),
    Malformed(String),
}

#[derive(Debug, Default)]
pub struct Decoded {
    pub text: Vec<u8>,
    /// About how long its records are together. An item of a request counts with its resource.
    pub record_bytes: usize,
    /// The spans or events that were left out.
    pub bad_items: u64,
}

/// What is wrong with [`Decoded::bad_items`].
pub const BAD_ITEM: &str = "a span needs a trace id of 16 bytes and a span id of 8, neither all zeros, and a log record must not be empty";

fn malformed(what: &str, error: impl std::fmt::Display) -> Refusal {
    Refusal::Malformed(format!("the body is not {what}: {error}"))
}

/// `body` may be packed with gzip or zstd, which no request starts like.
pub fn decode(body: Vec<u8>, payload: Payload, limits: Limits) -> Result<Decoded, Refusal> {
    let body = match body[..] {
        [0x1F, 0x8B, ..] => read_whole(
            flate2::bufread::MultiGzDecoder::new(&body[..]),
            "gzip",
            limits,
        )?,
        [0x28, 0xB5, 0x2F, 0xFD, ..] => {
            let unreadable = |error| malformed("zstd", error);
            let mut decoder = zstd::Decoder::with_buffer(&body[..]).map_err(unreadable)?;
            decoder
                .window_log_max(limits.body_bytes.ilog2() + 1)
                .map_err(unreadable)?;
            read_whole(decoder, "zstd", limits)?
        }
        _ => body,
    };
    let text = || read_whole(as_utf8(Box::new(&body[..])), "text", limits);
    let mut spare = SPARE.take();
    let Spare { json, nodes } = &mut spare;
    let decoded = match payload {
        Payload::Records => text().map(|text| Decoded {
            record_bytes: text.len(),
            text,
            bad_items: 0,
        }),
        Payload::Json(signal) => items(&text()?, signal, nodes, limits),
        Payload::Protobuf(signal) => {
            match signal {
                Signal::Traces => write_json::<TracesData>(body, json, limits)?,
                Signal::Logs => write_json::<LogsData>(body, json, limits)?,
                Signal::Metrics => write_json::<MetricsData>(body, json, limits)?,
            }
            items(json, signal, nodes, limits)
        }
    };
    if json.capacity() + nodes.capacity() * size_of::<Node>() <= SPARE_BYTES {
        json.clear();
        nodes.clear();
        SPARE.set(spare);
    }
    decoded
}

fn read_whole(reader: impl Read, what: &str, limits: Limits) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    reader
        .take(limits.body_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| malformed(what, error))?;
    if bytes.len() > limits.body_bytes {
        Err(limits.body_too_large())
    } else {
        Ok(bytes)
    }
}

fn write_json<M: Message + Default + serde::Serialize>(
    body: Vec<u8>,
    json: &mut Vec<u8>,
    limits: Limits,
) -> Result<(), Refusal> {
    let most = limits.messages();
    if body.len() > 2 * most && count_messages(&body, 0).0 > most {
        return Err(Refusal::TooLarge(format!(
            "the body holds more than the limit of {most} items, attributes and values; send smaller batches"
        )));
    }
    let request =
        M::decode(&body[..]).map_err(|error| malformed("an OTLP request in protobuf", error))?;
    json.reserve(2 * body.len());
    drop(body);
    serde_json::to_writer(
        Bounded {
            bytes: json,
            most: limits.text_bytes(),
        },
        &request,
    )
    .map_err(|_| limits.text_too_large())
}

/// How many messages `bytes` would hold if it were one, and whether it can be one. Without the
/// schema, a string that reads as a message counts too.
fn count_messages(mut bytes: &[u8], depth: usize) -> (usize, bool) {
    let mut count = 0;
    while !bytes.is_empty() {
        let inner = match decode_key(&mut bytes) {
            Ok((_, WireType::LengthDelimited)) if depth <= MAX_DEPTH => decode_varint(&mut bytes)
                .ok()
                .and_then(|length| bytes.split_off(..usize::try_from(length).ok()?)),
            Ok((tag, kind))
                if skip_field(kind, tag, &mut bytes, DecodeContext::default()).is_ok() =>
            {
                continue;
            }
            _ => None,
        };
        let Some(inner) = inner else {
            return (count, false);
        };
        // The decoder builds what comes before a fault, too.
        let (nested, is_message) = count_messages(inner, depth + 1);
        count += nested + usize::from(is_message);
    }
    (count, true)
}

/// The sound spans or events of an OTLP request in JSON, as lines that are short requests. So a resource is parsed and
/// searched once for many items. Metrics stay one record.
fn items(
    text: &[u8],
    signal: Signal,
    nodes: &mut Vec<Node>,
    limits: Limits,
) -> Result<Decoded, Refusal> {
    let text = simdutf8::basic::from_utf8(text)
        .map_err(|error| malformed("UTF-8", error))?
        .trim_ascii();
    let notes = json::parse(text, nodes).map_err(|error| malformed("JSON", error))?;
    let request = Json::new(text, nodes);
    let field = match signal {
        Signal::Traces => "resourceSpans",
        Signal::Logs => "resourceLogs",
        Signal::Metrics => "resourceMetrics",
    };
    let groups = request.get(field);
    // OTLP has unknown fields ignored. But another signal's list, or this one's misspelled, would be lost in silence.
    let is_misplaced = |(name, value): (Json, Json)| {
        value.is_some() && name.raw().to_lowercase().starts_with("\"resource")
    };
    let is_empty =
        || request.is_object() && !request.entries().any(is_misplaced) && !holds_counts(request);
    if notes.end < text.len() || !(groups.is_array() || is_empty()) {
        return Err(malformed(
            "an OTLP request",
            format_args!("it must be one object with the list `{field}`"),
        ));
    }
    // White space would count towards the limit with each copy of a resource.
    if notes.spaced {
        nodes.clear();
        return items(
            json::minify(text, usize::MAX).as_bytes(),
            signal,
            nodes,
            limits,
        );
    }
    let mut decoded = Decoded::default();
    let mut sound = Vec::new();
    for item in otlp::items(groups) {
        let has_ids = signal != Signal::Traces
            || (is_id(item.json.get("traceId"), 16) && is_id(item.json.get("spanId"), 8));
        match item.document().filter(|_| has_ids) {
            Some(document) => {
                decoded.record_bytes += document.bytes();
                sound.push(item);
            }
            None => decoded.bad_items += 1,
        }
        if decoded.record_bytes > limits.text_bytes() {
            return Err(limits.text_too_large());
        }
    }
    decoded.text.reserve(text.len() + text.len() / 8);
    let mut lines = Bounded {
        bytes: &mut decoded.text,
        most: limits.text_bytes(),
    };
    let mut add = |record: &str| writeln!(lines, "{record}").map_err(|_| limits.text_too_large());
    if signal == Signal::Metrics && groups.first().exists() {
        add(text)?;
    }
    for items in sound
        .chunk_by(otlp::Item::is_beside)
        .flat_map(|items| items.chunks(ITEMS_PER_LINE))
    {
        add(&otlp::request(items))?;
    }
    decoded.record_bytes = decoded.record_bytes.max(decoded.text.len());
    Ok(decoded)
}

/// Ids are written in hex or, by senders that follow protobuf's own mapping, in base64.
fn is_id(id: Json, bytes: usize) -> bool {
    id.str().is_some_and(|id| {
        let is_hex = id.len() == 2 * bytes && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_base64 = id.len() == bytes.div_ceil(3) * 4 && id.ends_with('=');
        (is_hex && id.bytes().any(|digit| digit != b'0'))
            || (is_base64 && id.bytes().any(|digit| !b"A=".contains(&digit)))
    })
}

/// Refuses to grow past `most`.
struct Bounded<'t> {
    bytes: &'t mut Vec<u8>,
    most: usize,
}

impl Write for Bounded<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.len() + bytes.len() > self.most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
