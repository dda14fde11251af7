//! The sightings in Copilot CLI's events and database.
//!
//! One call may be a usage record, a row of the database and a span. They pair by their session and their counts. A
//! shutdown has the session's totals, and whatever those have beyond the calls becomes an aggregate row.

use std::collections::BTreeMap;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use super::{Context, database};
use crate::common::calls::{mark_failed, stop_reason};
use crate::common::tokens::{Counts, Tokens};
use crate::id::{Id, is_strong};
use crate::reader::Output;
use crate::rows::{Claim, Money, Sighting, Tie, TieKind, Traits};
use crate::text::Text;

/// Some models' ids for a call are hundreds of bytes of cipher text, which no other source has.
const LONGEST_ID: usize = 128;
/// A hundred of GitHub's billionths of a credit are a billionth of a dollar.
const NANO_AIU_PER_NANO_USD: f64 = 100.0;

/// By model.
pub(super) type Totals = BTreeMap<Text, Tokens>;

/// Older versions begin their totals again when a session is resumed, and newer ones carry them on.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Shutdowns {
    last: Totals,
    carried: Totals,
    /// The number of requests and their duration, as of the last one.
    effort: [Option<i64>; 2],
}

impl Shutdowns {
    /// Takes the next shutdown, and returns what has to be added to its totals.
    pub(super) fn follow(&mut self, shutdown: Json) -> Totals {
        let now = Totals::from_iter(
            models(shutdown).map(|(model, metrics)| (model, tokens(metrics.get("usage")))),
        );
        let has_fallen = |(model, before): (&Text, &Tokens)| {
            let now = now.get(model).copied().unwrap_or_default();
            [
                (now.input, before.input),
                (now.output, before.output),
                (now.cache_read, before.cache_read),
            ]
            .iter()
            .any(|(now, before)| now.unwrap_or(0) < before.unwrap_or(0))
        };
        let requests =
            models(shutdown).map(|(_, metrics)| metrics.get("requests").get("count").count());
        let effort = [
            requests.flatten().reduce(i64::saturating_add),
            shutdown.get("totalApiDurationMs").count(),
        ];
        let is_less_effort = effort
            .iter()
            .zip(self.effort)
            .any(|(now, before)| now.is_some() && *now < before);
        if is_less_effort || self.last.iter().any(has_fallen) {
            for (model, before) in &self.last {
                let carried = self.carried.entry(model.clone()).or_default();
                *carried = carried.plus(*before);
            }
        }
        (self.last, self.effort) = (now, effort);
        self.carried.clone()
    }
}

fn models(shutdown: Json<'_>) -> impl Iterator<Item = (Text, Json<'_>)> {
    let entries = shutdown.get("modelMetrics").entries();
    entries.filter_map(|(model, metrics)| Some((model.str()?.into(), metrics)))
}

/// The events, the database and the compactions of older versions each have their own names.
fn tokens(usage: Json) -> Tokens {
    let counts = Counts {
        input: usage.first_of(&["inputTokens", "input_tokens", "input"]),
        output: usage.first_of(&["outputTokens", "output_tokens", "output"]),
        cache_read: usage.first_of(&["cacheReadTokens", "cache_read_tokens", "cachedInput"]),
        cache_write: usage.first_of(&["cacheWriteTokens", "cache_write_tokens"]),
        reasoning: usage.first_of(&["reasoningTokens", "reasoning_tokens"]),
        ..Counts::default()
    };
    counts.read().corrected(Json::default())
}

fn billed(usage: Json) -> Option<Money> {
    let owner = usage.get("copilotUsage").or(usage);
    let credits = owner
        .first_of(&["totalNanoAiu", "total_nano_aiu"])
        .number()?;
    Money::from_usd(credits / NANO_AIU_PER_NANO_USD / 1e9).filter(|cost| cost.0 > 0)
}

/// What the replies of a call know it by.
pub(super) fn alias(owner: Json, output: &mut Output) -> Option<Id> {
    output.derive_from_text("call", || {
        Some(Id::of("copilot").and(&*owner.get("apiCallId").name()?))
    })
}

pub(super) fn read(record: Json, session: &str, context: &Context, output: &mut Output) {
    let data = record.get("data");
    // A copy of an event may be spelled in another way.
    let event = match record.get("id").name() {
        Some(id) if is_strong(&id) => Id::of("copilot event").and(&*id),
        _ => output.stamp.doc_id,
    };
    match record.get("type").raw().trim_matches('"') {
        // The second is what the SDK streams.
        "session.usage_record" | "assistant.usage" => {
            read_record(data.get("usage").or(data), session, output)
        }
        database::ROW => {
            let id = Id::of(session)
                .and(record.get("id").raw())
                .and(record.get("created_at").raw());
            if let Some(mut sighting) = call(id, record, "copilot_cli/database", None, output) {
                sighting.claim = Claim::Copy;
                add(sighting, session, Id::default(), output);
            }
        }
        "session.compaction_complete" => {
            let usage = data.get("compactionTokensUsed");
            if let Some(mut sighting) = call(
                event,
                usage,
                "copilot_cli/compaction",
                context.model.clone(),
                output,
            ) {
                // The totals of a shutdown have its cost, and leave its tokens out.
                sighting.reported_cost = None;
                add(sighting, session, Tie::COPY, output);
            }
            // Its other counts are sizes of the context.
            data.entries()
                .map(|(_, value)| value)
                .filter(|value| value.is_number())
                .for_each(|size| output.pass_over(size));
        }
        "session.shutdown" => read_shutdown(data, session, context, output),
        "session.error" if data.get("statusCode").exists() => {
            let mut failure = output.stamp.sighting(event, context.model.clone());
            let message = data.get("message").text().unwrap_or_default();
            mark_failed(
                &mut failure,
                data.get("statusCode"),
                data.get("errorType"),
                &message,
                output,
            );
            output.add_sighting(failure);
        }
        // An event of a new type that has a call's input is reported. Other counts are sizes, or parts of the totals.
        _ if !data.get("usage").or(data).get("inputTokens").exists() => output.pass_over(record),
        _ => {}
    }
}

fn call(
    id: Id,
    usage: Json,
    source: &str,
    last_model: Option<Text>,
    output: &mut Output,
) -> Option<Sighting> {
    let used = tokens(usage);
    if used.is_zero() {
        return None;
    }
    let model = output.name(usage.get("model")).or(last_model);
    let mut sighting = output.stamp.sighting(id, model);
    used.write_to(&mut sighting);
    sighting.source = output.intern(source);
    sighting.reported_cost = billed(usage);
    sighting.duration_ms = usage
        .first_of(&["duration", "duration_ms"])
        .number()
        .map(|time| time as i64);
    sighting.stop_reason = stop_reason(
        || {
            usage
                .first_of(&["finishReason", "finish_reason"])
                .str()
                .map(String::from)
        },
        output,
    );
    output.account_for(usage, &mut sighting);
    Some(sighting)
}

fn add(mut sighting: Sighting, session: &str, detail: Id, output: &mut Output) {
    sighting.ties.add(TieKind::Session, Id::of(session), detail);
    output.add_sighting(sighting);
}

fn read_record(usage: Json, session: &str, output: &mut Output) {
    let alias = alias(usage, output);
    let is_named = output.derive_from_text("is_named", || {
        usage
            .get("apiCallId")
            .name()
            .is_some_and(|id| is_strong(&id))
    });
    let sequence = usage.get("accounting").get("sequence").count();
    let id = match (alias, sequence) {
        (Some(alias), _) if is_named => alias.and_numbers([tokens(usage).input]),
        (_, Some(_)) => Id::of(session).and_numbers([sequence, tokens(usage).input]),
        _ => output.stamp.doc_id,
    };
    if let Some(mut sighting) = call(id, usage, "copilot_cli/record", None, output) {
        sighting.alias = alias.filter(|_| is_named);
        sighting.response_id = output.derive_from_text("response_id", || {
            usage
                .get("apiCallId")
                .name()
                .filter(|id| id.len() <= LONGEST_ID)
                .map(String::from)
        });
        add(sighting, session, Id::default(), output);
    }
}

fn read_shutdown(shutdown: Json, session: &str, context: &Context, output: &mut Output) {
    // It has usage records, and without its session there is no telling which. They stand for it.
    let only_restates =
        context.session.is_none() && shutdown.get("usageAccountingWatermarks").is_some();
    for (model, metrics) in models(shutdown).filter(|_| !only_restates) {
        let (usage, carried) = (metrics.get("usage"), context.carried.get(&model));
        let used = tokens(usage);
        if used.is_zero() && usage.entries().all(|(_, count)| count.count() == Some(0)) {
            continue;
        }
        let name = output.intern(&model);
        let mut sighting = output
            .stamp
            .sighting(output.stamp.doc_id.and(&*model), Some(name));
        used.write_to(&mut sighting);
        output.account_for_usage(usage, &mut sighting);
        used.plus(carried.copied().unwrap_or_default())
            .write_to(&mut sighting);
        sighting.source = output.intern("copilot_cli/total");
        sighting.traits = Traits::RUNNING_TOTAL.and(Traits::ENDS_SITTING);
        sighting.reported_cost = billed(metrics).filter(|_| carried.is_none());
        add(sighting, session, Id::default(), output);
    }
    // The rest says the same in other ways.
    output.pass_over(shutdown);
}
