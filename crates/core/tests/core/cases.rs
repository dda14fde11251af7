//! Invented cases and the output of real producers, each with the right totals.

use std::path::{Path, PathBuf};

use crate::accounting::{outcome, write_like};
use crate::lake::*;

pub fn folders(name: &str) -> Vec<(PathBuf, Value)> {
    let manifests = files(fixture(name))
        .into_iter()
        .filter(|path| path.ends_with("expected.json"));
    let read = |path: PathBuf| {
        (
            path.parent().unwrap().into(),
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap(),
        )
    };
    let folders: Vec<_> = manifests.map(read).collect();
    assert!(folders.len() >= 7);
    folders
}

pub fn inputs(folder: &Path) -> Vec<PathBuf> {
    let is_input = |path: &PathBuf| {
        ["/expected", "/special/", "/."]
            .iter()
            .all(|part| !path.to_string_lossy()[folder.as_os_str().len()..].contains(part))
    };
    files(folder).into_iter().filter(is_input).collect()
}

/// The inputs of each case, and of each set of a capture's folders. A database is not among them.
pub fn fixture_sets() -> Vec<Vec<PathBuf>> {
    let mut sets = Vec::from_iter(folders("cases").iter().map(|(folder, _)| inputs(folder)));
    for (folder, capture) in folders("captures") {
        for expected in capture["expect"].as_array().unwrap() {
            sets.push(files_of(&folder, expected));
        }
    }
    sets.extend(
        ["corpus/griptape", "corpus/foundation_ai", "otel"].map(|folder| inputs(&fixture(folder))),
    );
    for set in &mut sets {
        set.retain(|path| path.extension().is_none_or(|extension| extension != "sql"));
    }
    sets.retain(|set| !set.is_empty());
    sets
}

fn files_of(capture: &Path, expected: &Value) -> Vec<PathBuf> {
    let paths = expected["paths"].as_array().unwrap().iter();
    paths
        .flat_map(|path| files(capture.join(path.as_str().unwrap())))
        .collect()
}

/// The records of a file as JSON, unless it is Parquet.
pub fn text_of(path: &Path) -> Option<String> {
    let file = std::fs::File::open(path).unwrap();
    std::io::read_to_string(runlake_core::source::decode(Box::new(file)).unwrap()).ok()
}

/// What `lake` has that `expected` does not say.
fn mistakes(lake: &Lake, expected: &Value) -> Vec<String> {
    let is_checked = |name: &&String| {
        !expected["unchecked"]
            .as_array()
            .is_some_and(|names| names.contains(&json!(name)))
    };
    let mut mistakes = Vec::new();
    for (name, value) in expected["usage"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| is_checked(name))
    {
        let found = if name == "calls" {
            lake.count("usage") as i64
        } else {
            lake.sum(name)
        };
        if *value != found {
            mistakes.push(format!("{name} is {found}, not {value}"));
        }
    }
    let cost: f64 = lake
        .rows("usage")
        .iter()
        .filter_map(|call| call["cost_usd"].as_f64())
        .sum();
    // The expected costs have six places.
    if expected["cost_usd"]
        .as_f64()
        .is_some_and(|right| (cost - right).abs() > 1e-6 && is_checked(&&"cost_usd".into()))
    {
        mistakes.push(format!("cost_usd is {cost}, not {}", expected["cost_usd"]));
    }
    mistakes
}

/// Ingests `inputs` at once, file by file in both orders, and rebuilds. Returns the first store.
fn check(folder: &Path, inputs: &[PathBuf], expected: &Value, wrong: &mut Vec<String>) -> Lake {
    let at_once = Lake::new();
    // A `.sql` file stands for the database that it builds.
    let built = |path: &PathBuf| match path.extension().is_some_and(|extension| extension == "sql")
    {
        true => at_once.database(&std::fs::read_to_string(path).unwrap()).0,
        false => path.clone(),
    };
    let inputs = &Vec::from_iter(inputs.iter().map(built));
    let summary = at_once.ingest(inputs);
    let mut found = mistakes(&at_once, expected);
    found.extend(summary.first_unread.map(|unread| format!("{unread:?}")));
    assert_eq!(summary.calls, at_once.count("usage") as i64);
    wrong.extend(
        found
            .iter()
            .map(|mistake| format!("{}: {mistake}", folder.display())),
    );
    crate::sums::assert_same_calls_in_memory(&at_once, inputs);
    let tables = at_once.tables();
    for order in [inputs.to_vec(), inputs.iter().rev().cloned().collect()] {
        let lake = Lake::with_limits(TINY);
        for input in order {
            lake.ingest(&[input]);
        }
        assert_same(
            &lake.tables(),
            &tables,
            &format!("{}, file by file", folder.display()),
        );
        lake.rebuild();
        assert_same(
            &lake.tables(),
            &tables,
            &format!("{}, rebuilt", folder.display()),
        );
    }
    at_once
}

fn check_case(name: &str) {
    let folder = fixture("cases").join(name.replace('_', "-"));
    let expected = std::fs::read(folder.join("expected.json")).unwrap();
    let expected = serde_json::from_slice(&expected).unwrap();
    let mut wrong = Vec::new();
    check(&folder, &inputs(&folder), &expected, &mut wrong);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Makes a test for each folder of `tests/fixtures/cases`, which is named with hyphens for the underscores.
macro_rules! cases {
    ($($name:ident)*) => {
        const CASES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                check_case(stringify!($name));
            }
        )*
    };
}

cases! {
    anthropic_delta_zeros
    anthropic_fallback_declined
    anthropic_us_inference
    audio_token_rates
    batch_total_long_context
    batch_wrappers
    bedrock_cache_in_metrics
    bedrock_global_profile
    bedrock_invocation_logs
    bedrock_logs_insights
    bedrock_long_context
    bedrock_prompt_router
    bedrock_request_id
    bedrock_stream
    claude_advisor_iterations
    claude_cut_text
    claude_fast_mode
    claude_headless_output
    claude_resumed_copy
    claude_stream_json_partials
    claude_streamed_snapshots
    claude_subagent_files
    claude_subagent_final_count
    cline_layouts
    cloudwatch_export_task
    cloudwatch_insights
    codex_compaction_record
    codex_exec_output
    codex_fast_tier
    codex_fork_replay
    codex_repeated_token_count
    codex_spawn_parent
    compatible_cache_field
    copilot_cli_sessions
    gemini_cli_sessions
    gemini_image_output
    gemini_live
    gemini_no_time_future_rate
    gemini_service_tier
    gemini_thoughts
    langfuse_cache_lifetimes
    langfuse_camel_usage
    langfuse_exports
    langfuse_otel_parts
    langfuse_service_tier
    langfuse_trace_download
    langfuse_ui_export
    langfuse_vertex_usage
    langfuse_writes_inside_input
    langsmith_bedrock_cache_outside
    langsmith_gemini_wrapper
    langsmith_query_v2
    langsmith_runs
    litellm_background_cost
    litellm_batch_payload
    litellm_compaction
    litellm_deployment_name
    litellm_gemini_search
    litellm_logs
    litellm_row_tier
    nul_padding
    openai_batch_mixed
    openai_compaction
    openai_embedding_price
    openai_flex_before_rates
    openai_image
    openai_realtime
    openai_short_ids
    openclaw_files
    opencode_database
    openinference_decision
    otel_file_copilot
    otlp_agent_rollup
    otlp_and_raw_response
    otlp_anthropic_1h
    otlp_botocore_cache
    otlp_cache_conventions
    otlp_cached_media
    otlp_claude_code_spans
    otlp_fetch_response
    otlp_json_any_value
    otlp_langfuse
    otlp_langsmith_exporter_cache
    otlp_logs_agents
    otlp_logs_with_sessions
    otlp_mlflow_rollup
    otlp_model_call_without_usage
    otlp_openllmetry_bedrock_cache
    otlp_openllmetry_gemini_thoughts
    otlp_sibling_duplicates
    otlp_tool_under_model_call
    otlp_two_instrumentations
    otlp_vercel_details
    otlp_wrappers_without_parents
    parquet_json_column
    parquet_map_keys
    parquet_variant_column
    parquet_wide_integer
    pi_fork
    qwen_code_session
    regional_endpoint
    timestamps_mixed
    torn_line_then_record
    traced_audio_tokens
    web_search_fees
}

/// A case with arguments needs the command, and is among its tests.
#[test]
fn every_case_has_a_test() {
    for (folder, case) in folders("cases") {
        let name = folder
            .file_name()
            .unwrap()
            .to_string_lossy()
            .replace('-', "_");
        assert!(
            CASES.contains(&&*name) || !case["args"].is_null(),
            "add {name} to `cases!`"
        );
    }
}

#[test]
fn the_corpus_and_the_sample_data_give_the_same_tables_in_any_order() {
    let mut wrong = Vec::new();
    for folder in [
        "corpus/korchestrator",
        "corpus/griptape",
        "corpus/foundation_ai",
        "otel",
        "../../sample_data",
    ]
    .map(fixture)
    {
        let lake = check(&folder, &inputs(&folder), &json!({"usage": {}}), &mut wrong);
        assert!(lake.count("documents") > 0);
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn captures_give_what_the_mock_served() {
    let mut wrong = Vec::new();
    for (folder, capture) in folders("captures") {
        for expected in capture["expect"].as_array().unwrap() {
            let paths = expected["paths"].as_array().unwrap();
            let inputs = files_of(&folder, expected);
            let lake = check(
                &folder.join(expected["paths"].to_string()),
                &inputs,
                expected,
                &mut wrong,
            );
            // A total that is off must say so, and one that is exact must raise no doubt.
            let flags = lake.select("usage", "flags");
            let doubts = [
                "unknown",
                "assumed",
                "exceeds",
                "mismatch",
                "unread",
                "bad_count",
            ];
            // Codex names the mock as its provider.
            let is_doubted = doubts
                .iter()
                .any(|doubt| flags.replace("provider_assumed", "").contains(doubt));
            let is_off = !mistakes(
                &lake,
                &json!({"usage": {}, "cost_usd": expected["cost_usd"]}),
            )
            .is_empty();
            if is_doubted != is_off && expected["cost_usd"].is_number() {
                wrong.push(format!(
                    "{} {paths:?}: the cost is off: {is_off}, and the flags are {flags}",
                    folder.display()
                ));
            }
            // The runs and tool calls are those of the agent's own files, with or without its telemetry.
            for table in ["runs", "tool_calls"]
                .into_iter()
                .filter(|_| paths.contains(&json!("input")))
            {
                if expected[table]
                    .as_u64()
                    .or(capture[table].as_u64())
                    .is_some_and(|rows| rows != lake.count(table))
                {
                    wrong.push(format!(
                        "{} {paths:?}: {} {table}, not {}",
                        folder.display(),
                        lake.count(table),
                        capture[table]
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Each log of a capture is cut after each of its lines, and read together with the capture's other files.
#[test]
fn every_cut_of_a_captured_log_gives_the_totals_of_the_whole() {
    let mut wrong = Vec::new();
    let is_captured = |set: &Vec<PathBuf>| set[0].starts_with(fixture("captures"));
    for inputs in fixture_sets().into_iter().filter(is_captured) {
        let whole = outcome(&inputs);
        for (place, path) in inputs
            .iter()
            .enumerate()
            .filter(|(_, path)| path.to_string_lossy().contains(".jsonl"))
        {
            let text = text_of(path).unwrap();
            let lines = Vec::from_iter(text.split_inclusive('\n'));
            for cut in 1..lines.len() {
                let folder = scratch_folder();
                let mut inputs = inputs.clone();
                inputs[place] =
                    write_like(path, &folder.path().join("second"), &lines[cut..].concat());
                inputs.push(write_like(
                    path,
                    &folder.path().join("first"),
                    &lines[..cut].concat(),
                ));
                let found = outcome(&inputs);
                if found != whole {
                    wrong.push(format!(
                        "{} after line {cut}",
                        path.strip_prefix(fixture("captures")).unwrap().display()
                    ));
                }
            }
        }
    }
    // This log ends with lines that it has had before, with no id or time. Such a piece looks like an overlap.
    wrong.sort();
    wrong.dedup();
    assert_eq!(
        wrong,
        [24, 25, 26].map(|cut| format!("openllmetry/responses/responses.jsonl after line {cut}"))
    );
}

/// The laws' test cuts generated logs. This one cuts what producers wrote, at a few places in each file.
#[test]
fn any_log_of_the_fixtures_can_be_cut_in_two() {
    let places: usize = std::env::var("RUNLAKE_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let mut wrong = Vec::new();
    let logs = ["cases", "captures", "corpus"]
        .into_iter()
        .flat_map(|folder| inputs(&fixture(folder)));
    for path in logs.filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "jsonl")
    }) {
        let log = std::fs::read(&path).unwrap();
        let lines: Vec<&[u8]> = log.split_inclusive(|byte| *byte == b'\n').collect();
        let whole = Lake::new();
        whole.ingest(std::slice::from_ref(&path));
        let step = lines.len().div_ceil(places + 1).max(1);
        for (number, cut) in (step..lines.len())
            .step_by(step)
            .enumerate()
            .filter(|_| whole.count("usage") > 0)
        {
            // Equal lines without an id on both sides of a cut cannot be told from an overlap.
            let overlap = if lines[cut - 1] == lines[cut] {
                2
            } else {
                2 * (number % 2)
            };
            let lake = Lake::new();
            lake.add_bytes(
                "second.jsonl",
                lines[cut.saturating_sub(overlap)..].concat(),
            );
            lake.add_bytes("first.jsonl", lines[..cut].concat());
            // Counts in the end of a stream that has lost its start cannot be placed, and are reported.
            if lake.totals() != whole.totals() && lake.store.view().unwrap().state.meta.unread == 0
            {
                wrong.push(format!(
                    "{} at {cut}, overlap {overlap}: {:?} for {:?}",
                    path.display(),
                    lake.totals(),
                    whole.totals()
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
