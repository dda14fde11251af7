//! Any other JSON object, and the record types that users describe themselves.

use std::borrow::Cow;

use super::tokens::Counts;
use super::{Head, Output, Reader};
use crate::id::Id;
use crate::schema::{Money, Trust};
use crate::settings::TypeOverride;
use crate::text::{SUMMARY_BYTES, TITLE_BYTES};
use runlake_models::json::Json;

pub(crate) struct Generic;

impl Reader for Generic {
    fn name(&self) -> &'static str {
        "json"
    }

    fn recognises(&self, _record: Json) -> bool {
        true
    }

    fn read(&self, record: Json, output: &mut Output) {
        read_by_pointers(record, &TypeOverride::default(), output);
    }
}

/// A field at the top level, or else in an envelope's `data`.
fn promoted<'a>(record: Json<'a>, names: &[&str]) -> Json<'a> {
    record
        .first_of(names)
        .or(record.get("data").first_of(names))
}

/// The user's type that the record is of.
pub(crate) fn find_override<'s>(
    record: Json,
    types: &'s [TypeOverride],
) -> Option<&'s TypeOverride> {
    types.iter().find(|custom| {
        let holds = |(pointer, text): (&String, &String)| {
            record
                .pointer(pointer)
                .text()
                .is_some_and(|found| text == "*" || found == *text)
        };
        let named = || {
            ["type", "record_type", "message_type", "object"]
                .iter()
                .any(|tag| record.get(tag).is(&custom.name))
        };
        if custom.when.is_empty() {
            named()
        } else {
            custom.when.iter().all(holds)
        }
    })
}

/// Reads a record by the pointers of `custom`, and by the usual names where it has none.
pub(crate) fn read_by_pointers(record: Json, custom: &TypeOverride, output: &mut Output) {
    // Notes which of the pointers lead anywhere.
    for pointer in custom.pointers() {
        output.at(record, pointer);
    }
    let at = |pointer: &Option<String>| {
        pointer
            .as_deref()
            .map(|pointer| record.pointer(pointer))
            .unwrap_or_default()
    };
    let times = [
        at(&custom.time),
        promoted(record, &["created_at"]),
        promoted(record, &["timestamp"]),
    ];
    let log_key = output.log_key();
    output.head(Head {
        key: at(&custom.key)
            .or(promoted(record, &["key"]))
            .name()
            .or(Some(Cow::Borrowed(&log_key))),
        run_id: at(&custom.run_id).name(),
        record_type: promoted(record, &["record_type"])
            .or(promoted(record, &["type"]))
            .name(),
        created_at: times.into_iter().find_map(Json::time),
        ..Head::default()
    });
    let title = at(&custom.title)
        .or(promoted(record, &["title"]))
        .text_prefix(TITLE_BYTES);
    output.run(title.as_deref());
    let stand_in = || {
        record
            .first_of(&["name", "message", "msg", "event"])
            .str_prefix(TITLE_BYTES)
            .filter(|text| !text.is_empty())
    };
    let summary = at(&custom.summary)
        .or(promoted(record, &["summary"]))
        .text_prefix(SUMMARY_BYTES);
    output.describe(title.or_else(stand_in), summary);

    let counts = Counts {
        input: at(&custom.input_tokens),
        output: at(&custom.output_tokens),
        cache_read: at(&custom.cache_read_tokens),
        cache_write: at(&custom.cache_write_tokens),
        reasoning: at(&custom.reasoning_tokens),
        ..Counts::default()
    };
    if custom.input_tokens.is_none() && custom.output_tokens.is_none() {
        return;
    }
    if !(counts.input.exists() || counts.output.exists() || at(&custom.model).is_some()) {
        return;
    }
    let tokens = counts.read();
    let tokens = if custom.input_excludes_cache {
        tokens.with_cache_added()
    } else {
        tokens.corrected(Json::default())
    };
    let call_id = at(&custom.call_id).name();
    let own_id = call_id.as_ref().map(|id| format!("{}:{id}", custom.name));
    let model = output.name(at(&custom.model));
    let mut sighting = output
        .stamp
        .sighting(own_id.as_ref().map_or(output.stamp.doc_id, Id::of), model);
    if own_id.is_none() {
        output.tie_to_other_logs(&mut sighting);
    }
    sighting.source = output.share(&format!("json/{}", custom.name));
    sighting.trust = Trust::Telemetry;
    // If the id is the provider's, other sources have it too.
    sighting.request_id = call_id.map(Cow::into_owned);
    sighting.own_id = own_id;
    sighting.provider = at(&custom.provider)
        .name()
        .map(|name| output.share(&name.to_lowercase()));
    sighting.reported_cost = at(&custom.cost_usd).number().and_then(Money::from_usd);
    tokens.write_to(&mut sighting);
    output.sight(sighting);
}
