//! Runs with one planted cause each, whose cost is worked out as they are made.

use arrow::array::AsArray;
use arrow::datatypes::Decimal128Type;
use runlake_core::ops::explain::{ExplainOptions, explain};
use runlake_core::time::TimeRange;
use runlake_json::time::Time;

use crate::cases::fixture_sets;
use crate::lake::*;
use crate::records::*;

/// Dollars for a token of Claude Sonnet 4.5.
const FRESH: f64 = 3e-6;
const READ: f64 = 0.3e-6;
const WRITE: f64 = 3.75e-6;

#[derive(Clone, Copy, Default)]
struct Plan {
    /// The call whose tool returns 80,000 tokens.
    huge_result: Option<i64>,
    /// The calls that come after 20 minutes of nothing.
    pauses: &'static [i64],
    is_uncached: bool,
    is_sub_agent: bool,
    repeats_its_call: bool,
}

/// A session of Claude Code with 20 calls, and what the planted cause cost.
fn session(plan: Plan) -> (Vec<Value>, f64) {
    let mut lines = Vec::new();
    let (mut seconds, mut cached, mut input, mut planted) = (MORNING, 0, 8_000, 0.0);
    let name = if plan.is_sub_agent { "sub" } else { "main" };
    for call in 0..20 {
        seconds += 10;
        if plan.pauses.contains(&call) {
            seconds += 1_200;
            planted += cached as f64 * WRITE;
            cached = 0;
        }
        let usage = if plan.is_uncached {
            planted += input as f64 * FRESH;
            json!({"input_tokens": input, "cache_read_input_tokens": 0, "output_tokens": 60})
        } else {
            json!({"input_tokens": 0, "cache_read_input_tokens": cached, "cache_creation_input_tokens": input - cached, "output_tokens": 60})
        };
        let is_huge = plan.huge_result == Some(call);
        let tokens = if is_huge { 80_000 } else { 200 };
        if is_huge {
            planted += tokens as f64 * (WRITE + READ * (18 - call) as f64);
        }
        let tool_id = format!("toolu_{name}_0123456789abcdef{call}");
        let path = format!(
            "part-{:02}.txt",
            if plan.repeats_its_call {
                call % 5
            } else {
                call
            }
        );
        let request = json!({"type": "tool_use", "id": tool_id, "name": if is_huge { "Read" } else { "Edit" }, "input": {"file_path": path}});
        let result = json!({"type": "tool_result", "tool_use_id": tool_id, "content": "word".repeat(tokens as usize)});
        let messages = [
            json!({"role": "assistant", "id": format!("msg_{name}_0123456789abcdef{call}"), "model": "claude-sonnet-4-5", "content": [request], "usage": usage, "stop_reason": "tool_use"}),
            json!({"role": "user", "content": [result]}),
        ];
        for (step, message) in (0..).zip(messages) {
            let mut line = json!({"type": message["role"], "sessionId": "session", "uuid": format!("{name}-{call}-{step}"), "timestamp": time(seconds + step), "message": message});
            if plan.is_sub_agent {
                line["isSidechain"] = json!(true);
                line["agentId"] = json!("a1");
            }
            lines.push(line);
        }
        cached = input;
        input += 60 + tokens;
    }
    (lines, planted)
}

/// Each cause with its dollars.
fn causes(lake: &Lake, options: &ExplainOptions) -> Vec<(String, f64)> {
    let batch = explain(&lake.store.view().unwrap(), options, None)
        .unwrap()
        .to_batch()
        .unwrap();
    let names = batch["cause"].as_string::<i32>().iter().flatten();
    let costs = batch["usd"]
        .as_primitive::<Decimal128Type>()
        .values()
        .iter();
    names
        .zip(costs)
        .map(|(name, cost)| (name.into(), *cost as f64 / 1e9))
        .collect()
}

fn text(lake: &Lake) -> String {
    explain(
        &lake.store.view().unwrap(),
        &ExplainOptions::default(),
        None,
    )
    .unwrap()
    .to_string()
}

fn cost(lake: &Lake) -> f64 {
    let calls = lake
        .store
        .view()
        .unwrap()
        .pick(|call: runlake_formats::rows::Call| call.cost_usd);
    calls.unwrap().iter().map(|cost| cost.0).sum::<i64>() as f64 / 1e9
}

#[test]
fn a_planted_cause_comes_first_at_its_cost_also_after_pruning() {
    let plain = Plan::default();
    let plans = [
        (
            Plan {
                huge_result: Some(3),
                ..plain
            },
            "tool results: Read",
            "cutting each result of Read",
        ),
        (
            Plan {
                pauses: &[8, 12, 16],
                ..plain
            },
            "cache expired",
            "the cache for an hour",
        ),
        (
            Plan {
                is_uncached: true,
                ..plain
            },
            "uncached input",
            "caching the input",
        ),
    ];
    for (plan, cause, advice) in plans {
        let (lines, planted) = session(plan);
        let lake = Lake::of(lines);
        for _ in 0..2 {
            let (first, usd) = causes(&lake, &ExplainOptions::default()).remove(0);
            assert_eq!(first, cause);
            assert!(
                (usd / planted - 1.0).abs() < 0.001,
                "{cause}: {usd} for {planted}"
            );
            let text = text(&lake);
            let (_, changes) = text.split_once("each by itself:\n").unwrap();
            assert!(changes.lines().next().unwrap().contains(advice), "{text}");
            lake.prune(THE_END);
            lake.rebuild();
        }
    }
}

#[test]
fn a_sub_agent_is_one_cause_until_it_is_explained_itself() {
    let lake = Lake::of(session(Plan::default()).0);
    let alone = cost(&lake);
    lake.add(
        "sub.jsonl",
        session(Plan {
            is_sub_agent: true,
            huge_result: Some(1),
            ..Plan::default()
        })
        .0,
    );
    let (first, usd) = causes(&lake, &ExplainOptions::default().with_run("session")).remove(0);
    assert_eq!(first, "sub-agents");
    assert!((usd - (cost(&lake) - alone)).abs() < 1e-9);
    let runs = lake.rows("runs");
    let child = runs
        .iter()
        .find(|run| run["parent_run_id"].is_string())
        .unwrap();
    let of_child = causes(
        &lake,
        &ExplainOptions::default().with_run(child["run_id"].as_str().unwrap()),
    );
    assert_eq!(of_child[0].0, "tool results: Read");
}

#[test]
fn results_gaps_and_repeats_are_named_and_only_true_repeats() {
    let plan = Plan {
        huge_result: Some(3),
        pauses: &[10],
        ..Plan::default()
    };
    let shown = text(&Lake::of(session(plan).0));
    assert!(
        shown.contains("Read(part-03.txt): 80,000 tokens for 16 calls"),
        "{shown}"
    );
    assert!(
        shown.contains("20 min idle") && !shown.contains("Repeated"),
        "{shown}"
    );

    let lake = Lake::of(
        session(Plan {
            repeats_its_call: true,
            ..Plan::default()
        })
        .0,
    );
    assert!(text(&lake).contains("Edit(part-00.txt): 4 times"));
    lake.prune(THE_END);
    lake.rebuild();
    assert!(text(&lake).contains(": 4 times") && !text(&lake).contains("part-"));
}

#[test]
fn a_range_pays_for_what_its_calls_carry_from_before_it() {
    let lake = Lake::of(
        session(Plan {
            huge_result: Some(3),
            ..Plan::default()
        })
        .0,
    );
    // The last ten calls.
    let range = TimeRange::from(Time((MORNING + 105) * 1_000_000).utc()..);
    let (first, usd) = causes(&lake, &ExplainOptions::default().with_range(range)).remove(0);
    assert_eq!(first, "tool results: Read");
    assert!((usd - 10.0 * 80_000.0 * READ).abs() < 1e-6, "{usd}");
}

#[test]
fn a_cache_that_needs_no_writes_expires_too_and_side_calls_stay_apart() {
    // Each call's second, its input, and how much of that was read. The small ones are of another thread.
    let calls = [
        (0, 50_000, 0),
        (5, 300, 0),
        (10, 51_000, 50_000),
        (15, 320, 0),
        (4_000, 52_000, 0),
        (4_010, 53_000, 52_000),
    ];
    let spans = calls.map(|(second, input, read)| {
        let fields = json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": input,
            "gen_ai.usage.output_tokens": 10, "gen_ai.usage.cache_read.input_tokens": read});
        let seconds = (MORNING + second, MORNING + second + 1);
        runlake_formats::scenes::Span { scope: "app", trace: "ab12", id: &format!("a{second}"), parent: "ff", seconds }.with("chat", fields)
    });
    let found = causes(&Lake::of(spans), &ExplainOptions::default());
    let expired = found
        .iter()
        .find(|(cause, _)| cause == "cache expired")
        .unwrap();
    assert!((expired.1 - 51_000.0 * 1.25e-6).abs() < 1e-9, "{found:?}");
}

/// The rows add up by construction, since the dearest takes what is left. So this adds up the calls' own shares.
#[test]
fn each_call_of_every_fixture_is_shared_out_whole() {
    use runlake_core::ops::explain::{Cause, load_runs};
    let mut checked = 0;
    for paths in fixture_sets() {
        let lake = Lake::new();
        lake.ingest(&paths);
        for run in load_runs(
            &lake.store.view().unwrap(),
            &ExplainOptions::default(),
            None,
        )
        .unwrap()
        {
            for (call, shares) in run.calls.iter().zip(run.shares()) {
                let parts = Cause::ALL.map(|cause| shares[cause]);
                let left = call.cost.unwrap_or_default().0 as f64 - parts.iter().sum::<f64>();
                assert!(
                    left.abs() < 1.0 && parts.iter().all(|part| *part > -1.0),
                    "{paths:?}: {parts:?}"
                );
                checked += 1;
            }
        }
        let total: f64 = causes(&lake, &ExplainOptions::default())
            .iter()
            .map(|(_, usd)| usd)
            .sum();
        assert!((total - cost(&lake)).abs() < 1e-9, "{paths:?}");
    }
    assert!(checked > 500, "{checked}");
}

#[test]
fn a_side_call_of_the_same_model_does_not_take_over_the_thread() {
    let (mut lines, planted) = session(Plan {
        huge_result: Some(3),
        ..Plan::default()
    });
    // One comes before the first call, and one between the huge result and the call that has it.
    lines.extend([
        claude("session", 1, MORNING, 5, "A title"),
        claude("session", 2, MORNING + 45, 5, "A title"),
    ]);
    let found = causes(&Lake::of(lines), &ExplainOptions::default());
    assert!(
        found[0].0 == "tool results: Read" && (found[0].1 / planted - 1.0).abs() < 0.001,
        "{found:?}"
    );
    let prompt = found
        .iter()
        .find(|(cause, _)| cause == "starting prompt")
        .unwrap();
    assert!(
        (prompt.1 / (8_000.0 * (WRITE + 19.0 * READ)) - 1.0).abs() < 0.02,
        "{found:?}"
    );
}
