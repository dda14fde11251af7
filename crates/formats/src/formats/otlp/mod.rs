//! OpenTelemetry: OTLP/JSON, Tempo's layout of it, MLflow's traces, and what console exporters print.
//!
//! An export request is unbundled into one document for each [`span`] or log [`event`]: its own
//! fields, followed by its `resource` and `scope`. Metrics stay whole and give no calls.

mod attributes;
mod conventions;
mod dialects;
mod event;
mod fields;
mod message_events;
mod messages;
mod resource;
#[cfg(feature = "scenes")]
pub mod scene;
mod span;
mod usage;

use std::borrow::Cow;

use runlake_json::json::{Joined, Json, Parsed};
use runlake_json::time::Time;

use self::attributes::Attributes;
pub(super) use self::dialects::SHARES;
use self::resource::RESOURCE;
use self::span::node_named_by;
pub(super) use self::usage::read_copy;
use crate::common::bundles::read_members;
use crate::reader::{Format, Head, MAX_RECORD_BYTES, Member, Outline, Output, Relations};
use crate::rows::Document;
use crate::text::SUMMARY_BYTES;

/// What the parts of one request may add up to, each with its own copy of the resource.
const MAX_UNBUNDLED_BYTES: usize = 2 * MAX_RECORD_BYTES;

/// For the start of a metric's name, how to have its agent send what can be counted.
const METRICS_ADVICE: [(&str, &str); 4] = [
    (
        "claude_code.",
        "set OTEL_LOGS_EXPORTER=otlp for Claude Code",
    ),
    (
        "codex.",
        "set `exporter` under [otel] in Codex's config.toml",
    ),
    (
        "gemini_cli.",
        "add a logs pipeline to the collector of Gemini CLI's telemetry",
    ),
    (
        "gen_ai.",
        "set OTEL_TRACES_EXPORTER=otlp for the application",
    ),
];

pub(super) struct Otlp;

/// The resources of an export request with spans or log events.
fn resources(record: Json<'_>) -> Json<'_> {
    record
        .first_of(&["resourceSpans", "resourceLogs", "batches"])
        .or(record.get("trace").get("resourceSpans"))
}

fn scopes(resource: Json<'_>) -> Json<'_> {
    resource.first_of(&[
        "scopeSpans",
        "scopeLogs",
        "instrumentationLibrarySpans",
        "instrumentationLibraryLogs",
    ])
}

/// Nanoseconds since 1970, where 0 stands for no time. JavaScript's SDK has them as seconds and the rest.
fn nanos(time: Json) -> Option<Time> {
    if time.is_array() {
        let mut parts = time.items().map(|part| part.raw().parse::<i64>().ok());
        return Time::from_micros(
            i128::from(parts.next()??) * 1_000_000 + i128::from(parts.next()??) / 1_000,
        );
    }
    let exact = time.name()?.parse::<u64>().ok();
    exact
        .map_or_else(
            || time.time(),
            |nanos| Time::from_micros((nanos / 1_000).into()),
        )
        .filter(|time| time.0 != 0)
}

/// A span or an event of a request.
pub struct Item<'a> {
    pub json: Json<'a>,
    resource: Json<'a>,
    scope: Json<'a>,
}

/// The spans or events under a request's list of resources.
pub fn items(resources: Json<'_>) -> impl Iterator<Item = Item<'_>> {
    // Some exporters write each resource by itself, without the request around it.
    let alone = resources.is_object().then_some(resources);
    resources.items().chain(alone).flat_map(|group| {
        let resource = group.get("resource");
        scopes(group).items().flat_map(move |group| {
            let scope = group.first_of(&["scope", "instrumentationLibrary"]);
            group
                .first_of(&["spans", "logRecords"])
                .items()
                .map(move |json| Item {
                    json,
                    resource,
                    scope,
                })
        })
    })
}

/// The spans of a trace as MLflow writes it. What it says of the whole trace stands for their resource.
fn mlflow_items(record: Json<'_>) -> impl Iterator<Item = Item<'_>> {
    let spans = record.get("data").get("spans");
    let is_mlflow = spans.first().get("start_time_unix_nano").exists();
    spans
        .items()
        .filter(move |_| is_mlflow)
        .map(move |json| Item {
            json,
            resource: record.get("info"),
            scope: Json::default(),
        })
}

/// A row of MLflow's data frame has the whole trace once more, as text.
fn mlflow_row(record: Json<'_>) -> Option<Cow<'_, str>> {
    let first = record.get("spans").first();
    first
        .get("start_time_unix_nano")
        .exists()
        .then(|| record.get("trace").str())?
}

impl<'a> Item<'a> {
    /// The item with its resource and scope, unless it has no fields.
    pub fn document(&self) -> Option<Joined<'a>> {
        Joined::new(
            self.json,
            [(RESOURCE, self.resource), ("scope", self.scope)],
        )
    }

    /// Whether both stand under the same resource and scope of their request.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.resource.span() == other.resource.span() && self.scope.span() == other.scope.span()
    }
}

/// A request that unbundles into the documents of `items`, which must all be [beside](Item::is_beside) each other.
/// Spans and events unbundle alike, whatever their lists are called.
pub fn request(items: &[Item]) -> String {
    fn object(value: Json<'_>) -> &str {
        if value.is_object() { value.raw() } else { "{}" }
    }
    let (resource, scope) = items
        .first()
        .map(|item| (item.resource, item.scope))
        .unwrap_or_default();
    let mut text = format!(
        r#"{{"resourceSpans":[{{"resource":{},"scopeSpans":[{{"scope":{},"spans":["#,
        object(resource),
        object(scope)
    );
    let end = "]}]}]}";
    text.reserve(
        items
            .iter()
            .map(|item| item.json.span().len() + 1)
            .sum::<usize>()
            + end.len(),
    );
    for (number, item) in items.iter().enumerate() {
        if number > 0 {
            text.push(',');
        }
        text.push_str(item.json.raw());
    }
    text + end
}

impl Format for Otlp {
    fn name(&self) -> &'static str {
        "otlp"
    }

    fn recognises(&self, record: Json) -> bool {
        record
            .first_of(&["resourceSpans", "resourceLogs", "resourceMetrics"])
            .is_array()
            || scopes(resources(record).first()).is_array()
            || scopes(record).is_array()
            || event::is_event(record)
            || span::is_span(record)
            || mlflow_items(record).next().is_some()
            || mlflow_row(record).is_some()
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        if let Some(trace) = mlflow_row(record) {
            let trace = Parsed::new(&trace);
            let own = |span: Member| Member::Text(span.into_text());
            return Some(
                self.unbundle(trace.root())?
                    .map(|spans| spans.into_iter().map(own).collect()),
            );
        }
        let mut documents = Vec::new();
        let mut bytes = 0;
        for item in items(resources(record).or(record)).chain(mlflow_items(record)) {
            let document = item.document()?;
            bytes += document.bytes();
            if bytes > MAX_UNBUNDLED_BYTES {
                let limit = MAX_UNBUNDLED_BYTES >> 20;
                return Some(Err(format!(
                    "its spans or events, each with its resource attributes, exceed the limit of {limit} MiB"
                )));
            }
            documents.push(Member::Joined(document));
        }
        (!documents.is_empty()).then_some(Ok(documents))
    }

    fn read(&self, record: Json, output: &mut Output) {
        if event::is_event(record) {
            return event::read(record, output);
        }
        if span::is_span(record) {
            return span::read(record, output);
        }
        read_members(self, &[self], record, output);
        read_whole(record, output);
    }

    fn restating_fields(&self) -> &'static [&'static str] {
        SHARES
    }

    fn shared_field(&self) -> Option<&'static str> {
        Some(RESOURCE)
    }

    fn outline(&self, record: Json) -> Outline {
        if event::is_event(record) || !span::is_span(record) {
            return Outline::default();
        }
        span::step(record).into()
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        Relations {
            is_telemetry: true,
            span: node_named_by(record),
            ..Relations::default()
        }
    }
}

/// Describes a request that is one document.
fn read_whole(record: Json, output: &mut Output) {
    let group = resources(record).or(record.get("resourceMetrics")).first();
    let service = Attributes::new(group.get("resource"))
        .get("service.name")
        .name();
    let (kind, first) = if record.get("resourceMetrics").exists() {
        ("metrics", group.pointer("/scopeMetrics/0/metrics/0"))
    } else if record.get("resourceLogs").exists() {
        ("logs", group.pointer("/scopeLogs/0/logRecords/0"))
    } else {
        ("spans", Json::default())
    };
    output.head(Head {
        record_type: Some(kind.into()),
        created_at: nanos(first.first_of(&["timeUnixNano", "observedTimeUnixNano"])),
        labels: &[("service", service.as_deref())],
        ..Head::default()
    });
    let gist = first
        .get("body")
        .get("stringValue")
        .or(first.get("name"))
        .text_prefix(SUMMARY_BYTES);
    output.describe(
        service.map(|service| format!("{kind} of {service}").into()),
        gist,
    );

    let groups = record
        .get("resourceMetrics")
        .items()
        .flat_map(|group| group.get("scopeMetrics").items());
    for name in groups
        .flat_map(|group| group.get("metrics").items())
        .filter_map(|metric| metric.get("name").str())
    {
        let advice = METRICS_ADVICE
            .iter()
            .find(|(start, _)| name.starts_with(start));
        output
            .stats
            .metrics_advice
            .extend(advice.map(|(_, advice)| *advice));
        output.pass_over(record);
    }
}
