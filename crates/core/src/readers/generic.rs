//! Any other JSON object, and the record types that users describe themselves.

use std::borrow::Cow;

use super::output::{SUMMARY_BYTES, TITLE_BYTES};
use super::tokens::Counts;
use super::{Format, Head, Output};
use crate::schema::{Call, Money};
use crate::settings::TypeOverride;
use runlake_models::json::Json;

pub(crate) struct Generic;

impl Format for Generic {
    fn name(&self) -> &'static str {
        "json"
    }

    fn recognises(&self, _record: Json) -> bool {
        true
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        promoted(record, &["id", "uuid", "doc_id"]).name()
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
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
pub(crate) fn read_by_pointers<'a>(
    record: Json<'a>,
    custom: &TypeOverride,
    output: &mut Output<'a, '_>,
) {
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
        ["name", "message", "msg", "event"]
            .iter()
            .find_map(|name| record.get(name).str_prefix(TITLE_BYTES))
            .filter(|text| !text.is_empty())
    };
    output.describe(
        title.or_else(stand_in),
        at(&custom.summary)
            .or(promoted(record, &["summary"]))
            .text_prefix(SUMMARY_BYTES),
    );

    let counts = Counts {
        input: at(&custom.input_tokens),
        output: at(&custom.output_tokens),
        cache_read: at(&custom.cache_read_tokens),
        cache_write: at(&custom.cache_write_tokens),
        reasoning: at(&custom.reasoning_tokens),
        ..Counts::default()
    };
    let counted = custom.input_tokens.is_some() || custom.output_tokens.is_some();
    if counted && (counts.input.exists() || counts.output.exists() || at(&custom.model).is_some()) {
        let tokens = counts.read();
        let tokens = if custom.input_excludes_cache {
            tokens.with_cache_added()
        } else {
            tokens.corrected(Json::default())
        };
        let id = at(&custom.call_id).name().map_or_else(
            || output.stamp.doc_id.to_string(),
            |id| format!("{}:{id}", custom.name),
        );
        let model = output.name(at(&custom.model));
        let provider = at(&custom.provider)
            .name()
            .map(|name| output.share(&name.to_lowercase()));
        let reported_cost_usd = at(&custom.cost_usd).number().and_then(Money::from_usd);
        output.rows.calls.add(Call {
            provider,
            reported_cost_usd,
            ..output.stamp.call(id, model, tokens)
        });
    }
}
