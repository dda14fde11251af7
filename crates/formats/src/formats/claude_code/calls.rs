//! The sightings in Claude Code's lines.
//!
//! One response is several lines, and resumed sessions, side questions and progress lines copy it
//! again. The output count of a line may be the one that the stream began with; the true one then
//! comes from a later line, the parent agent's, or the totals that end a headless run.

use std::borrow::Cow;

use runlake_json::json::Json;

use super::desktop::is_of_audit_log;
use super::line::{is_error_message, is_retry};
use super::{BOOKKEEPING, Context};
use crate::common::calls::{mark_failed, stop_reason};
use crate::common::tokens::{Counts, Tokens};
use crate::formats::anthropic::{Sightings, Usage, read_event, sightings, tokens};
use crate::id::Id;
use crate::reader::Output;
use crate::rows::{Claim, Flags, Money, Sighting, TieKind, Traits, Trust};

/// No model writes more than this many bytes of text to a token.
const BYTES_PER_TOKEN: usize = 12;

pub(super) struct Line<'a> {
    /// The line itself, or the sub-agent's that a progress line holds.
    pub(super) json: Json<'a>,
    pub(super) record: Json<'a>,
    pub(super) session: &'a str,
    pub(super) agent: Option<&'a str>,
    pub(super) claim: Claim,
    pub(super) context: &'a Context,
}

pub(super) fn read(line: &Line, output: &mut Output) {
    let json = line.json;
    let kind = json.get("type");
    let gives_up = is_error_message(json) && tokens(json.get("message").get("usage")).is_zero();
    let found = if gives_up || is_retry(json) {
        Sightings::from_buf([failure(line, output).into()])
    } else if kind.is("assistant") {
        reply(line, output)
    } else if kind.is("stream_event") {
        read_event(
            json.get("event"),
            line.context.start.as_deref(),
            Id::of(line.session).and("stream"),
            output,
        )
    } else if kind.is("result") && is_of_audit_log(json) {
        return output.pass_over(json);
    } else if kind.is("result") {
        totals(line, output)
    } else if json.get("attachment").get("type").is("model_call") {
        side_call(line, output)
    } else {
        restated(line, output);
        // Tools' results, notices and running totals all restate calls that have lines of their own.
        let mut kinds = ["user", "system", "progress", "attachment"]
            .iter()
            .chain(&BOOKKEEPING);
        let has_own_usage = [
            json,
            json.get("attachment"),
            json.get("attachment").get("came"),
        ]
        .iter()
        .any(|owner| owner.get("usage").get("input_tokens").exists());
        if kinds.any(|name| kind.is(name)) && !has_own_usage {
            output.pass_over(line.record);
        }
        return;
    };
    for mut sighting in found {
        sighting.trust = Trust::Agent;
        sighting.claim = sighting.claim.max(line.claim);
        if !line.session.is_empty() {
            sighting
                .ties
                .add(TieKind::Session, Id::of(line.session), Id::default());
        }
        output.add_sighting(sighting);
    }
}

fn reply(line: &Line, output: &mut Output) -> Sightings {
    let message = line.json.get("message");
    let usage = Usage::new(message.get("usage"));
    let id = message.get("id").name();
    let request_id = line.json.first_of(&["requestId", "request_id"]).name();
    // The input counts stay while one response streams, and move between calls.
    let by_input = |id: &str| {
        let inputs = [usage.input, usage.cache_read, usage.cache_write];
        let [input, read, write] = inputs.map(|count| count.count().unwrap_or(0));
        format!("{}:{id}:{input}:{read}:{write}", line.session)
    };
    // A short id without a request's beside it is taken for a relay's constant.
    let own_id = match (id.as_deref(), &request_id) {
        (Some(id), None) if id.len() < 20 => Some(by_input(id)),
        (Some(_), _) => None,
        (None, _) => Some(
            line.json
                .get("uuid")
                .name()
                .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned),
        ),
    };
    let copies = match &own_id {
        Some(own) => Id::of("claude").and(own),
        None => Id::of("claude")
            .and(id.as_deref().unwrap_or_default())
            .and(request_id.as_deref().unwrap_or_default()),
    };
    let model = output.name(message.get("model"));
    let mut base = Box::new(output.stamp.sighting(copies, model));
    if own_id.is_none() {
        base.response_id = id.map(Cow::into_owned);
    }
    base.request_id = request_id.map(Cow::into_owned);
    base.own_id = own_id;
    base.reported_cost = line.json.get("costUSD").number().and_then(Money::from_usd);

    base.stop_reason = stop_reason(
        || message.get("stop_reason").str().map(String::from),
        output,
    );

    let mut found = sightings(base, &usage, output);
    if let Some(own) = found.last_mut().filter(|last| last.id == copies) {
        if let Some(agent) = line.agent {
            tie_to_parent(own, agent);
        }
        if !message.get("stop_reason").is_some() {
            own.traits.add(Traits::UNFINISHED);
            let written = |block: Json| block.first_of(&["text", "thinking", "input"]).raw().len();
            let bytes: usize = output.derive_from_text("bytes", || {
                message.get("content").items().map(written).sum()
            });
            let is_headless = line.json.get("session_id").exists();
            own.flags.set(
                Flags::OUTPUT_PARTIAL,
                is_headless || bytes / BYTES_PER_TOKEN > own.output.unwrap_or(0) as usize,
            );
        }
    }
    found
}

fn tie_to_parent(sighting: &mut Sighting, agent: &str) {
    let input = Id::default().and_numbers([sighting.input, sighting.cache_read]);
    sighting
        .ties
        .add(TieKind::Restatement, Id::of("agent").and(agent), input);
}

/// The result of a sub-agent's tool call restates that agent's last call, with its final counts.
fn restated(line: &Line, output: &mut Output) {
    let result = line.json.first_of(&["toolUseResult", "tool_use_result"]);
    if !result.is_some() {
        return;
    }
    let stated = output.derive_from_text("sub_agent", || {
        let agent = result.get("agentId").name()?.into_owned();
        Some((agent, tokens(result.get("usage"))))
    });
    let Some((agent, used)) = stated else {
        return;
    };
    if !used.is_zero() {
        let mut sighting = output.stamp.sighting(
            Id::of("restated").and(&*agent).and_numbers([used.input]),
            None,
        );
        sighting.source = output.intern("claude_code/result");
        sighting.trust = Trust::Hearsay;
        used.write_to(&mut sighting);
        tie_to_parent(&mut sighting, &agent);
        output.pass_over(result.get("usage").get("iterations"));
        output.account_for_usage(result.get("usage"), &mut sighting);
        output.add_sighting(sighting);
    }
}

/// A call that Claude Code makes for itself, such as a compaction.
fn side_call(line: &Line, output: &mut Output) -> Sightings {
    let attachment = line.json.get("attachment");
    let came = attachment.get("came");
    let model = output
        .name(came.get("model").or(attachment.get("sent").get("model")))
        .or(line.context.model.clone());
    let mut base = output
        .stamp
        .sighting(super::line_id(line.json, output.stamp.doc_id), model);
    base.request_id = came.get("requestId").name().map(Cow::into_owned);
    // Only the line of the request names the model. If a cut has parted the two, they find each other in the session.
    let is_request = !came.exists();
    if is_request || base.model.is_none() || base.flags.has(Flags::MODEL_GIVEN) {
        base.ties.add(
            TieKind::Restatement,
            Id::of("side calls").and(line.session),
            Id::of(attachment.get("source").raw()),
        );
    }
    if is_request {
        base.source = output.intern("claude_code/request");
        base.trust = Trust::Hearsay;
        output.add_sighting(base);
        return Sightings::new();
    }
    sightings(base.into(), &Usage::new(came.get("usage")), output)
}

/// The totals that end a turn of a headless run.
fn totals(line: &Line, output: &mut Output) -> Sightings {
    let mut found = Sightings::new();
    let mut add = |model: Option<&str>, usage: Json, used: Tokens, cost: Json, kind: Traits| {
        // `[1m]` marks the long context window, and is no part of the name that the API gives.
        output.keep_names(model.map(Cow::from));
        let model = model.map(|model| output.intern(model.trim_end_matches("[1m]")));
        let id = super::line_id(line.json, output.stamp.doc_id).and(found.len().to_le_bytes());
        let mut sighting = output.stamp.sighting(id, model);
        sighting.own_id = Some(format!(
            "{}:{}",
            line.session,
            sighting.model.as_deref().unwrap_or("total")
        ));
        sighting.source = output.intern("claude_code/total");
        sighting.traits = kind;
        sighting.reported_cost = cost.number().and_then(Money::from_usd);
        used.write_to(&mut sighting);
        // The calls have their searches themselves.
        for part in ["iterations", "server_tool_use", "webSearchRequests"] {
            output.pass_over(usage.get(part));
        }
        output.account_for_usage(usage, &mut sighting);
        found.push(sighting.into());
    };
    let own = tokens(line.json.get("usage"));
    let of_turn = line.json.get("model_usage_since_last_result");
    let by_model = of_turn.or(line.json.get("modelUsage"));
    let models: Vec<_> = by_model
        .entries()
        .map(|(model, usage)| (model.str(), model_tokens(usage), usage))
        .collect();
    // `usage` is the turn's, but leaves out sub-agents. `modelUsage` has those, but runs on from turn to turn.
    let is_of_turn = of_turn.is_some() || models.iter().any(|(_, used, _)| used.input == own.input);
    for (model, used, usage) in &models {
        add(
            model.as_deref(),
            *usage,
            *used,
            usage.get("costUSD"),
            if is_of_turn {
                Traits::SUBTOTAL
            } else {
                Traits::RUNNING_TOTAL
            },
        );
    }
    if !is_of_turn && !own.is_zero() {
        let main = models.iter().max_by_key(|(_, used, _)| used.input);
        let cost = if main.is_none() {
            line.json.get("total_cost_usd")
        } else {
            Json::default()
        };
        add(
            main.and_then(|(model, _, _)| model.as_deref()),
            line.json.get("usage"),
            own,
            cost,
            Traits::SUBTOTAL,
        );
    }
    // The others say the same in other ways.
    output.pass_over(line.record);
    found
}

fn model_tokens(usage: Json) -> Tokens {
    let counts = Counts {
        input: usage.get("inputTokens"),
        output: usage.get("outputTokens"),
        cache_read: usage.get("cacheReadInputTokens"),
        cache_write: usage.get("cacheCreationInputTokens"),
        cache_write_1h: usage.get("cacheCreationEphemeral1hInputTokens"),
        reasoning: usage.get("thinkingTokens"),
    };
    counts.read().with_cache_added()
}

/// A request that will be tried again, or the made-up reply with which Claude Code gives up.
fn failure(line: &Line, output: &mut Output) -> Sighting {
    let error = line.json.get("error");
    let mut sighting = output.stamp.sighting(
        super::line_id(line.json, output.stamp.doc_id),
        line.context.model.clone(),
    );
    let request = output.derive_from_text("request", || {
        error
            .get("requestId")
            .or(line.json.get("requestId"))
            .name()
            .map(Cow::into_owned)
    });
    sighting.request_id = request;
    let message = line
        .json
        .pointer("/message/content/0/text")
        .or(error.get("message"))
        .text()
        .unwrap_or_default();
    mark_failed(
        &mut sighting,
        error.get("status").or(line.json.get("apiErrorStatus")),
        error,
        &message,
        output,
    );
    sighting
}
