//! Each count is taken, known to repeat, or reported.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rand::prelude::*;
use regex::Regex;
use runlake_formats::rows::Flags;

use crate::cases::{fixture_sets, text_of};
use crate::lake::*;
use crate::records::*;

/// What a user learns of some files.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The calls, the five kinds of tokens, and the cost.
    pub totals: [i64; 7],
    /// The unread records, the uncounted calls, and the calls that are flagged for a count.
    pub reports: [u64; 3],
}

pub fn outcome(paths: &[PathBuf]) -> Outcome {
    let summed = sum_paths(&temporary_store(Limits::default()), paths);
    let mut totals = [0; 7];
    let mut reports = [summed.summary.unread, 0, 0];
    for call in &summed.calls {
        let figures = [
            Some(1),
            call.input_tokens,
            call.output_tokens,
            call.cache_read_tokens,
            call.cache_write_tokens,
            call.reasoning_tokens,
            call.cost_usd.map(|cost| cost.0),
        ];
        for (total, figure) in totals.iter_mut().zip(figures) {
            *total += figure.unwrap_or(0);
        }
        let doubts = [Flags::UNREAD_COUNT, Flags::BAD_COUNT, Flags::TOTAL_MISMATCH];
        reports[1] += u64::from(call.total_tokens.is_none());
        reports[2] += u64::from(doubts.iter().any(|flag| call.flags.has(*flag)));
    }
    Outcome { totals, reports }
}

/// A count above zero with its name: a field of JSON at any depth of strings, a key or keyword of Python, or an attribute.
static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    let name =
        r"[\w.]*(?:[tT]oken|input|output|cache|thoughts|reasoning|read|write|audio|tool)[\w.]*";
    let field = format!(
        r#"(?<quote>\\*["'])(?<field>{name})\\*["']\s*:\s*(?<number>"?[1-9]\d*(?:\.0)?"?)\s*[,}}]"#
    );
    let keyword = format!(r"\b(?<keyword>{name})=[1-9]");
    let attribute = format!(
        r#""key":\s*"(?<attribute>{name})",\s*"value":\s*\{{[^{{}}]*Value":\s*"?[1-9][\d.]*"?\s*[,}}]"#
    );
    Regex::new(&[field, keyword, attribute].join("|")).unwrap()
});

/// `text` with the count at `start` renamed in two ways, and moved into an object of its own.
fn mutations(text: &str, start: usize) -> Vec<(String, String)> {
    let found = COUNT.captures_at(text, start).unwrap();
    let name = ["field", "keyword", "attribute"]
        .iter()
        .find_map(|group| found.name(group))
        .unwrap();
    let with = |range: std::ops::Range<usize>, new: String| {
        let changed = [&text[..range.start], &new, &text[range.end..]].concat();
        (format!("{} as {new}", found.get_match().as_str()), changed)
    };
    let old = name.as_str();
    let namespace = old
        .rsplit_once('.')
        .map_or(String::new(), |(start, _)| format!("{start}."));
    let moved = match (found.name("quote"), found.name("number")) {
        (Some(quote), Some(number)) => {
            let [mark, count] = [quote, number].map(|part| part.as_str());
            with(
                quote.start()..number.end(),
                format!("{mark}more{mark}:{{{mark}{old}{mark}:{count}}}"),
            )
        }
        _ => with(name.range(), format!("more_{old}")),
    };
    vec![
        with(name.range(), format!("{old}_v2")),
        with(name.range(), format!("{namespace}novel_tokens")),
        moved,
    ]
}

/// Tries a few counts of each file. With `RUNLAKE_SEEDS=1000` it tries them all.
#[test]
fn a_count_that_is_renamed_or_moved_changes_no_total_in_silence() {
    let tries: usize = std::env::var("RUNLAKE_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    let mut random = StdRng::seed_from_u64(0);
    let mut silent = Vec::new();
    let mut changed = 0;
    for inputs in fixture_sets() {
        let before = outcome(&inputs);
        for (place, path) in inputs.iter().enumerate() {
            let Some(text) = text_of(path) else { continue };
            let mut starts = Vec::from_iter(COUNT.find_iter(&text).map(|found| found.start()));
            starts.shuffle(&mut random);
            for start in starts.into_iter().take(tries) {
                for (what, mutated) in mutations(&text, start) {
                    let folder = scratch_folder();
                    let mut inputs = inputs.clone();
                    inputs[place] = write_like(path, folder.path(), &mutated);
                    let after = outcome(&inputs);
                    let is_reported = after
                        .reports
                        .iter()
                        .zip(before.reports)
                        .any(|(after, before)| *after > before);
                    changed += usize::from(after.totals != before.totals);
                    if after.totals != before.totals && !is_reported {
                        silent.push(format!(
                            "{}: {what}: {:?} for {:?}",
                            path.display(),
                            after.totals,
                            before.totals
                        ));
                    }
                }
            }
        }
    }
    assert!(silent.is_empty(), "{}", silent.join("\n"));
    assert!(changed > 100, "only {changed} changes reached a total");
}

/// Some readers go by the last folders of a file's path.
pub fn write_like(original: &Path, folder: &Path, text: &str) -> PathBuf {
    let steps = Vec::from_iter(original.iter());
    let path = folder.join(PathBuf::from_iter(&steps[steps.len() - 4..]));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text).unwrap();
    path
}

fn unread_field(record: Value) -> Option<String> {
    Lake::new()
        .add("log.jsonl", [record])
        .first_unread
        .map(|unread| unread.field)
}

#[test]
fn a_count_beside_known_ones_flags_its_call_also_after_pruning() {
    let mut response = chat(1, "gpt-4o", MORNING, 100, 10);
    response["usage"]["tokens_from_store"] = 60.into();
    assert_eq!(
        unread_field(response.clone()).unwrap(),
        "/usage/tokens_from_store"
    );
    let in_repr = json!({"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 100, "acme.reply": "Reply(usage=Usage(hits=60))"});
    let lake = Lake::of([response, span("aa", "", in_repr)]);
    assert_eq!(
        lake.select("usage", "flags")
            .matches("unread_count")
            .count(),
        2
    );
    lake.prune(THE_END);
    lake.rebuild();
    assert_eq!(
        lake.select("usage", "flags")
            .matches("unread_count")
            .count(),
        2
    );
}

#[test]
fn counts_of_a_dialect_that_nobody_has_met_are_reported() {
    let dialects = [
        (
            json!({"acme.tokenUsage": r#"{"promptTokens": 5}"#}),
            "/attributes/acme.tokenUsage/promptTokens",
        ),
        (
            json!({"acme.result": "Done(meta={'usage': {'in': 5}})"}),
            "/attributes/acme.result/meta/usage/in",
        ),
        (
            json!({"acme.usage.output": 5}),
            "/attributes/acme.usage.output",
        ),
    ];
    for (attributes, field) in dialects {
        assert_eq!(
            unread_field(span("aa", "", attributes)).as_deref(),
            Some(field)
        );
    }
    let run = json!({"id": "r", "trace_id": "r", "run_type": "generation", "prompt_tokens": 5});
    assert_eq!(unread_field(run).as_deref(), Some("/prompt_tokens"));
}

#[test]
fn what_a_model_or_a_tool_wrote_is_no_count() {
    let written = r#"{"usage": {"input_tokens": 7}, "tokens": 3}"#;
    let mut response = chat(1, "gpt-4o", MORNING, 100, 10);
    response["choices"] = json!([{"message": {"content": written}}]);
    let call = json!({"openinference.span.kind": "LLM", "llm.token_count.prompt": 9, "input.value": written, "output.value": r#"{"tokens": 3}"#});
    let tool = json!({"openinference.span.kind": "TOOL", "output.value": written});
    for record in [
        response,
        span("aa", "", call),
        span("bb", "", tool),
        claude("s", 1, MORNING, 5, written),
    ] {
        assert_eq!(unread_field(record), None);
    }
}

#[test]
fn the_settings_can_say_that_a_field_is_no_count() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[counts]\nignore = ['tokens_so_far']",
    );
    let mut response = chat(1, "m", MORNING, 100, 10);
    response["tokens_so_far"] = 900.into();
    assert_eq!(lake.add("log.jsonl", [response]).unread, 0);
    assert_eq!(lake.select("usage", "flags"), "");
}

#[test]
fn a_response_without_usage_is_an_uncounted_call() {
    let id = "0123456789abcdefghij";
    let run = json!({"id": id, "trace_id": id, "run_type": "llm", "end_time": "2026-07-20T08:00:00", "prompt_tokens": 0, "completion_tokens": 0});
    let responses = [
        json!({"object": "chat.completion", "choices": [{"message": {"content": "So."}}]}),
        json!({"object": "chat.completion.chunk", "id": id, "choices": [{"delta": {}, "finish_reason": "stop"}]}),
        json!({"object": "chat.completion.chunk", "id": id, "choices": [{"delta": {"content": "It broke o"}}]}),
        json!({"text": "Hello.", "usage": {"type": "duration", "seconds": 27}}),
        json!({"created": MORNING, "data": [{"b64_json": "AAAA"}]}),
        span(
            "a1",
            "",
            json!({"openinference.span.kind": "LLM", "llm.model_name": "m", "llm.token_count.prompt": 0, "llm.token_count.completion": 0, "llm.output_messages.0.message.content": "So."}),
        ),
        json!({"id": id, "trace_id": id, "run_type": "chain", "prompt_tokens": 100, "total_cost": 0}),
        json!({"object": "response", "status": "completed", "output": [{"type": "message"}], "usage": null}),
        json!({"type": "message", "model": "m", "stop_reason": "end_turn"}),
        json!({"modelVersion": "m", "candidates": [{"finishReason": "STOP"}]}),
        json!({"stopReason": "end_turn", "output": {"message": {}}}),
        json!({"schemaType": "ModelInvocationLog", "requestId": id, "modelId": "m"}),
        json!({"id": id, "call_type": "acompletion", "startTime": MORNING, "response_cost": 0, "prompt_tokens": 0}),
        json!({"id": id, "traceId": id, "type": "GENERATION", "model": "m", "startTime": "2026-07-20", "endTime": "2026-07-20"}),
        run,
    ];
    for response in responses {
        let lake = Lake::of([response.clone()]);
        assert_eq!(
            (lake.count("usage"), lake.select("usage", "total_tokens")),
            (1, String::new()),
            "{response}"
        );
    }
}

#[test]
fn counts_in_a_line_of_text_or_a_list_of_tags_are_reported() {
    let line = json!({"level": "info", "message": "answered model=m prompt_tokens=120 in 2s"});
    assert_eq!(unread_field(line).as_deref(), Some("/message"));
    let tags = json!({"tags": [{"key": "llm.input_tokens", "type": "int64", "value": 120}]});
    assert_eq!(
        unread_field(tags).as_deref(),
        Some("/tags/llm.input_tokens")
    );
    assert_eq!(
        unread_field(json!({"message": "asking with max_tokens=120"})),
        None
    );
}

#[test]
fn counts_that_a_chain_returns_are_reported_until_a_call_below_it_comes() {
    let returned =
        json!({"messages": [{"usage_metadata": {"input_tokens": 100, "output_tokens": 10}}]});
    let chain = json!({"openinference.span.kind": "CHAIN", "output.value": returned.to_string()});
    let model = json!({"openinference.span.kind": "LLM", "llm.token_count.prompt": 100, "llm.token_count.completion": 10});
    let observation = |id: &str, kind: &str, more: (&str, Value)| json!({"id": id, "traceId": "t", "type": kind, "startTime": time(MORNING), more.0: more.1});
    let mut generation = observation(
        "b",
        "GENERATION",
        ("usageDetails", json!({"input": 100, "output": 10})),
    );
    generation["parentObservationId"] = json!("a");
    let traces = [
        (
            vec![span("a1", "", chain.clone()), span("c1", "a1", chain)],
            span("b1", "a1", model),
        ),
        (
            vec![observation("a", "CHAIN", ("output", returned.clone()))],
            generation,
        ),
        (
            vec![json!({"id": "t", "trace_id": "t", "run_type": "chain", "outputs": returned})],
            json!({"id": "b", "trace_id": "t", "run_type": "llm", "prompt_tokens": 100, "completion_tokens": 10}),
        ),
    ];
    for (chains, call) in traces {
        let lake = Lake::of(chains);
        for _ in 0..2 {
            assert_eq!(lake.totals(), (1, 0), "{call}");
            assert!(lake.select("usage", "flags").contains("unread_count"));
            lake.prune(THE_END);
            lake.rebuild();
        }
        lake.add("call.jsonl", [call]);
        assert_eq!(lake.totals(), (1, 110));
        assert!(!lake.select("usage", "flags").contains("unread_count"));
    }
}
