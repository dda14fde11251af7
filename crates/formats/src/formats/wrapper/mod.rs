//! Any object around the records of a service: a page of an API, a download, an event of CloudWatch, the result of a
//! search. No wrapper is known by name. Each record in it becomes a document, and so does the rest of the wrapper,
//! unless that only says how the records were sent.

#[cfg(feature = "scenes")]
pub mod scene;

use runlake_json::json::{Json, Parsed, splice};

use super::json::Generic;
use super::{bedrock_logs, langfuse, langsmith, litellm, otlp};
use crate::common::bundles::read_members;
use crate::common::nested;
use crate::reader::{Format, Member, Output};

/// The formats whose records say all there is to say of a call, and so lose nothing when they leave their wrapper.
const SERVICES: [&dyn Format; 5] = [
    &otlp::Otlp,
    &litellm::LiteLlm,
    &langfuse::Langfuse,
    &langsmith::LangSmith,
    &bedrock_logs::BedrockLogs,
];

/// The fields of paging and of CloudWatch, in lower case and without `_` and `@`.
#[rustfmt::skip]
const TRANSPORT: [&str; 30] = [
    "meta", "cursors", "nextcursor", "nexttoken", "nextforwardtoken", "nextbackwardtoken", "page", "pagesize", "total",
    "totalpages", "totaliscapped", "parsedquery", "statistics", "status", "querylanguage", "responsemetadata",
    "messagetype", "owner", "loggroup", "logstream", "logstreamname", "searchedlogstreams", "subscriptionfilters", "id",
    "eventid", "timestamp", "ingestiontime", "ptr", "log", "field",
];

pub struct Wrapper;

fn service(record: Json) -> Option<&'static dyn Format> {
    SERVICES
        .into_iter()
        .find(|format| format.recognises(record))
}

fn is_of_service(record: Json) -> bool {
    service(record).is_some()
}

/// Whether `value` has anything to keep.
fn has_content(value: Json) -> bool {
    let is_transport = |name: Json| {
        let name = name.str().unwrap_or_default().to_lowercase();
        TRANSPORT.contains(&&*name.replace(['_', '@'], ""))
    };
    if value.is_array() {
        value.items().any(has_content)
    } else if value.is_object() {
        // Logs Insights writes each column as `{"field": ..., "value": ...}`.
        !is_transport(value.get("field"))
            && value
                .entries()
                .any(|(name, inner)| !is_transport(name) && has_content(inner))
    } else {
        value.is_some()
    }
}

impl Format for Wrapper {
    fn name(&self) -> &'static str {
        "wrapper"
    }

    fn recognises(&self, record: Json) -> bool {
        !nested::find(record, is_of_service).is_empty()
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        let mut members = Vec::new();
        let mut holes = Vec::new();
        let start = record.span().start;
        for nested in nested::find(record, is_of_service) {
            let place = nested.place.span();
            let place = place.start - start..place.end - start;
            holes.push(match nested.prefix {
                0 => (place, "null"),
                prefix => (place.start + 1 + prefix..place.end - 1, ""),
            });
            let parsed = Parsed::new(&nested.text);
            match service(parsed.root())?.unbundle(parsed.root()) {
                None => members.push(Member::minified(&nested.text)),
                Some(Ok(inner)) => members.extend(
                    inner
                        .into_iter()
                        .map(|member| Member::minified(&member.into_text())),
                ),
                Some(Err(reason)) => return Some(Err(reason)),
            }
        }
        let rest = splice(record.raw(), &holes);
        if has_content(Parsed::new(&rest).root()) {
            members.push(Member::minified(&rest));
        }
        Some(Ok(members))
    }

    /// Earlier versions stored a wrapper that they did not know as one document.
    fn read(&self, record: Json, output: &mut Output) {
        read_members(self, &SERVICES, record, output);
        Generic.read(record, output);
    }
}
