//! OTLP as protobuf: one export request, or the collector's stream of them, each after its length
//! in four bytes. Every request becomes one line of OTLP/JSON.

use std::io::{self, Cursor, Read};

use opentelemetry_proto::tonic::logs::v1::LogsData;
use opentelemetry_proto::tonic::metrics::v1::MetricsData;
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use runlake_formats::reader::MAX_RECORD_BYTES;

use super::{ByteStream, peek};

/// The tag that a request starts with. It is also a line feed, so only decoding tells protobuf from text.
const FIRST_TAG: u8 = 0x0A;
const PREFIX: usize = 4;

/// `reader` as JSON lines if it holds OTLP protobuf, and otherwise as it is.
pub(super) fn as_json(reader: ByteStream<'_>) -> io::Result<ByteStream<'_>> {
    let (head, reader) = peek(reader, PREFIX + 1)?;
    match head[..] {
        [FIRST_TAG, length, ..] => {
            // Text that starts with an empty line is told by its first bytes, since a pipe may not end.
            let (first, reader) = peek(reader, 2 + usize::from(length))?;
            if length.is_ascii() && !is_request(&first) {
                return Ok(reader);
            }
            let (request, reader) = peek(reader, MAX_RECORD_BYTES + 1)?;
            let line = if request.len() <= MAX_RECORD_BYTES {
                json_line(&request)
            } else {
                None
            };
            Ok(line.map_or(reader, |line| Box::new(Cursor::new(line))))
        }
        [a, b, c, d, FIRST_TAG] => {
            let length = length([a, b, c, d]).unwrap_or(0);
            let (first, reader) = peek(reader, PREFIX + length)?;
            Ok(match json_line(&first[PREFIX..]) {
                Some(_) => Box::new(Stream {
                    reader,
                    line: Cursor::default(),
                }),
                None => reader,
            })
        }
        _ => Ok(reader),
    }
}

fn length(prefix: [u8; PREFIX]) -> Option<usize> {
    Some(u32::from_be_bytes(prefix) as usize).filter(|length| *length <= MAX_RECORD_BYTES)
}

fn is_request(bytes: &[u8]) -> bool {
    TracesData::decode(bytes).is_ok()
        || LogsData::decode(bytes).is_ok()
        || MetricsData::decode(bytes).is_ok()
}

/// A request does not say which signal it holds. The three differ in the types of their fields.
fn json_line(request: &[u8]) -> Option<Vec<u8>> {
    let has_spans = |data: &TracesData| {
        let scopes = data
            .resource_spans
            .iter()
            .flat_map(|resource| &resource.scope_spans);
        scopes
            .flat_map(|scope| &scope.spans)
            .any(|span| span.trace_id.len() == 16 && span.span_id.len() == 8)
    };
    let has_events = |data: &LogsData| {
        let mut scopes = data
            .resource_logs
            .iter()
            .flat_map(|resource| &resource.scope_logs);
        scopes.any(|scope| !scope.log_records.is_empty())
    };
    let has_metrics = |data: &MetricsData| {
        let mut scopes = data
            .resource_metrics
            .iter()
            .flat_map(|resource| &resource.scope_metrics);
        scopes.any(|scope| !scope.metrics.is_empty())
    };
    decoded(request, has_spans)
        .or_else(|| decoded(request, has_events))
        .or_else(|| decoded(request, has_metrics))
}

fn decoded<M: Message + Default + serde::Serialize>(
    request: &[u8],
    is_likely: impl Fn(&M) -> bool,
) -> Option<Vec<u8>> {
    let mut line = serde_json::to_vec(&M::decode(request).ok().filter(is_likely)?).ok()?;
    line.push(b'\n');
    Some(line)
}

struct Stream<'a> {
    reader: ByteStream<'a>,
    line: Cursor<Vec<u8>>,
}

impl Stream<'_> {
    /// The line for the next request; empty at the end.
    fn next_line(&mut self) -> io::Result<Vec<u8>> {
        // An object that is left open has the file read again, once the collector has written the rest.
        const UNFINISHED: &[u8] = b"{";
        let Ok(prefix) = self.next_bytes(PREFIX)?.try_into() else {
            return Ok(Vec::new());
        };
        let length = length(prefix).ok_or_else(|| {
            io::Error::other(format!(
                "a protobuf message is larger than the limit of {} MiB",
                MAX_RECORD_BYTES >> 20
            ))
        })?;
        let request = self.next_bytes(length)?;
        if request.len() < length {
            return Ok(UNFINISHED.into());
        }
        Ok(json_line(&request)
            .unwrap_or_else(|| b"a protobuf message that is no OTLP request\n".into()))
    }

    fn next_bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader
            .by_ref()
            .take(length as u64)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.line = Cursor::new(self.next_line()?);
        }
        self.line.read(buffer)
    }
}
