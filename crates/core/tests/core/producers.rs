//! Wrappers, dialects and rates of the same kinds as the cases have, on other inputs.

use runlake_formats::scenes::{Span, time};

use crate::lake::*;
use crate::records::*;

fn invocation(number: usize) -> Value {
    json!({"schemaType": "ModelInvocationLog", "timestamp": time(MORNING), "requestId": format!("{number:032}"), "modelId": "m",
        "input": {"inputTokenCount": 100}, "output": {"outputTokenCount": 10}})
}

fn traced(scope: &str, id: &str, seconds: (i64, i64), fields: Value) -> Value {
    let seconds = (MORNING + seconds.0, MORNING + seconds.1);
    Span {
        scope,
        trace: "ab12",
        id,
        parent: "",
        seconds,
    }
    .with("call", fields)
}

fn chat_fields(model: &str, input: i64, output: i64) -> Value {
    json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": model, "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output})
}

#[test]
fn a_wrapper_gives_its_records_and_keeps_what_else_it_says() {
    let page = json!({"items": [invocation(1), invocation(2)], "next_cursor": "c"});
    let loki = json!({"stream": {"team": "maps"}, "values": [["1", invocation(3).to_string()]]});
    let lake = Lake::of([page, loki]);
    assert_eq!((lake.totals(), lake.count("documents")), ((3, 330), 4));
    assert!(lake.select("documents", "body").contains("maps"));
}

#[test]
fn a_type_of_the_users_keeps_its_wrapper_whole() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[[types]]\nname = 'mine'\ninput_tokens = '/log/input/inputTokenCount'",
    );
    lake.add("log.jsonl", [json!({"type": "mine", "log": invocation(1)})]);
    assert_eq!(lake.select("documents", "record_type"), "mine");
    assert_eq!(lake.totals(), (1, 100));
}

#[test]
fn responses_inside_a_line_of_a_log_are_calls_with_its_key_and_time() {
    let bare = json!({"stopReason": "end_turn", "usage": {"inputTokens": 30, "outputTokens": 3}});
    let named = chat("chatcmpl-0123456789abcdef", "gpt-4o", MORNING, 100, 10);
    let line = json!({"key": "job", "timestamp": time(MORNING), "tool_result": named.to_string()});
    let other = json!({"key": "job", "@timestamp": time(MORNING), "answer": bare});
    let unclear = json!({"first": bare, "second": bare});
    let lake = Lake::of([line, other, unclear]);
    for _ in 0..2 {
        assert_eq!(
            (lake.totals(), lake.select("usage", "key")),
            ((2, 143), "job;job".into())
        );
        assert_eq!(lake.store.view().unwrap().state.meta.unread, 1);
        assert!(!lake.select("usage", "flags").contains("no_time"));
        lake.prune(THE_END);
        lake.rebuild();
    }
    lake.add("alone.jsonl", [named]);
    assert_eq!(lake.totals(), (2, 143));
}

#[test]
fn a_resource_by_itself_and_counts_in_an_event_are_read() {
    let mut request = span("aa", "", json!({"gen_ai.operation.name": "chat"}));
    let counts = runlake_formats::scenes::attributes(&chat_fields("m", 100, 10));
    let resource = &mut request["resourceSpans"][0];
    resource["scopeSpans"][0]["spans"][0]["events"] =
        json!([{"name": "done", "attributes": counts}]);
    assert_eq!(
        Lake::of([resource.take()]).select("usage", "model, total_tokens"),
        "m,110"
    );
}

#[test]
fn langsmiths_post_and_patch_are_one_call_in_either_order() {
    let post = json!({"id": "r", "trace_id": "r", "dotted_order": "20260720T080000000000Zr", "run_type": "llm", "start_time": time(MORNING)});
    let patch = json!({"id": "r", "trace_id": "r", "dotted_order": post["dotted_order"], "run_type": null, "end_time": time(MORNING + 1),
        "outputs": {"model": "m", "usage_metadata": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}}});
    let batches = [json!({"post": [post]}), json!({"patch": [patch]})];
    for order in [[0, 1], [1, 0]] {
        let lake = Lake::of(order.map(|place| batches[place].clone()));
        assert_eq!(lake.select("usage", "model, total_tokens, flags"), "m,110,");
    }
}

#[test]
fn langfuses_csv_is_its_json_however_it_was_saved() {
    let header = [
        "id",
        "traceId",
        "type",
        "startTime",
        "providedModelName",
        "usageDetails",
        "output",
    ];
    let row = [
        "o1",
        "t1",
        "GENERATION",
        "2026-07-20T08:00:00.000Z",
        "m",
        r#"{"input":100,"output":10}"#,
        "Two\nlines; \"so\"",
    ];
    for (start, separator, end) in [("", ",", "\n"), ("\u{feff}", ";", "\r\n")] {
        let line = |cells: [&str; 7]| {
            cells
                .map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")))
                .join(separator)
                + end
        };
        let lake = Lake::new();
        lake.write(
            "logs/export.csv",
            [start, &line(header), &line(row)].concat(),
        );
        let other = lake.write("logs/teams.csv", "user,team\nines,maps\n");
        let summary = lake.ingest(&[other.parent().unwrap().into()]);
        assert_eq!(
            (summary.rejected, summary.passed_over, lake.totals()),
            (0, 1, (1, 110))
        );
    }
}

#[test]
fn what_an_input_includes_goes_by_producer_provider_and_version() {
    let table = [
        (
            "openinference.instrumentation.agno",
            "1.0.15",
            "claude-x",
            "130,cache_added",
        ),
        (
            "openinference.instrumentation.agno",
            "1.2.9",
            "claude-x",
            "100,",
        ),
        (
            "openinference.instrumentation.agno",
            "1.0.15",
            "gpt-x",
            "100,",
        ),
        ("acme.tracing", "1", "claude-x", "100,inclusion_assumed"),
        ("acme.tracing", "1", "gpt-x", "100,"),
        ("acme.checked", "1", "claude-x", "100,"),
    ];
    for (scope, version, model, expected) in table {
        let mut fields = chat_fields(model, 100, 10);
        fields["gen_ai.usage.cache_read.input_tokens"] = 30.into();
        let mut record = traced(scope, "aa", (0, 1), fields);
        record["resourceSpans"][0]["scopeSpans"][0]["scope"]["version"] = version.into();
        let lake = Lake::new();
        lake.write(
            "store/settings.toml",
            "[otlp]\ninput_includes_cache = ['acme.checked']",
        );
        lake.add("log.jsonl", [record]);
        assert_eq!(
            lake.select("usage", "input_tokens, flags"),
            expected,
            "{scope} {version} {model}"
        );
    }
    let mut fields = chat_fields("gemini-x", 100, 50);
    fields["gen_ai.usage.reasoning_tokens"] = 20.into();
    let lake = Lake::of([traced(
        "openlit.instrumentation.google_ai_studio",
        "aa",
        (0, 1),
        fields,
    )]);
    assert_eq!(lake.sum("output_tokens"), 70);
}

#[test]
fn a_wrapper_without_links_is_no_call_if_the_calls_in_its_time_have_its_tokens() {
    let agent = |input: i64| json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": input});
    let spans = [
        traced("app", "a1", (0, 9), agent(300)),
        traced("app", "c1", (1, 2), chat_fields("m", 100, 0)),
        traced("app", "c2", (3, 4), chat_fields("m", 200, 0)),
        // A remote agent, whose calls have no spans.
        traced("app", "a2", (20, 29), agent(50)),
    ];
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 0, 3, 2]] {
        let lake = Lake::new();
        for place in order {
            lake.add(&format!("{place}.jsonl"), [spans[place].clone()]);
        }
        assert_eq!(lake.totals(), (3, 350));
    }
}

#[test]
fn a_response_without_an_id_is_one_call_with_its_span() {
    let response = json!({"modelVersion": "gemini-x", "usageMetadata": {"promptTokenCount": 1234, "candidatesTokenCount": 56}});
    let span = |scope, id, model| traced(scope, id, (0, 1), chat_fields(model, 1234, 56));
    assert_eq!(
        Lake::of([response.clone(), span("app", "aa", "gemini-x")]).count("usage"),
        1
    );
    assert_eq!(
        Lake::of([response.clone(), span("app", "aa", "other")]).count("usage"),
        2
    );
    assert_eq!(
        Lake::of([response.clone(), response, span("app", "aa", "gemini-x")]).count("usage"),
        2
    );
}

#[test]
fn a_span_of_bedrock_is_one_call_with_the_log_of_its_request() {
    let mut fields = chat_fields("m", 100, 10);
    fields["aws.request_id"] = invocation(1)["requestId"].take();
    assert_eq!(
        Lake::of([invocation(1), traced("app", "aa", (0, 1), fields)]).totals(),
        (1, 110)
    );
}

#[test]
fn codexs_spans_pair_with_its_events_when_their_parents_are_missing() {
    let text = crate::cases::text_of(&fixture("captures/codex/otlp/traces.jsonl.gz")).unwrap();
    let lake = Lake::new();
    lake.add_bytes(
        "spans.jsonl",
        text.replace("\"parentSpanId\"", "\"lostParent\""),
    );
    lake.ingest(&[fixture("captures/codex/otlp/logs.jsonl")]);
    assert_eq!(lake.totals(), (11, 195_910 + 3_718));
}

const OWN_TYPE: &str = "[[types]]\nname = 'call'\ntime = '/data/at'\ncall_id = '/data/request'\ninput_tokens = '/data/in'\noutput_tokens = '/data/out'";

fn own_call(request: Value, seconds: i64, counts: Value) -> Value {
    let at = request.is_string().then(|| time(MORNING + seconds));
    json!({"schema_version": 1, "type": "call", "data": {"request": request, "at": at, "in": counts[0], "out": counts[1]}})
}

#[test]
fn a_counter_as_an_id_joins_only_records_that_can_be_one_call() {
    let month = 31 * 86_400;
    let records = [
        (0, [100, 0]),
        (5, [100, 10]),
        (60, [70, 7]),
        (month, [100, 10]),
    ];
    let lake = Lake::new();
    lake.write("store/settings.toml", OWN_TYPE);
    for (seconds, counts) in records {
        lake.add(
            &format!("{seconds}.jsonl"),
            [own_call("req-1".into(), seconds, json!(counts))],
        );
    }
    assert_eq!(lake.totals(), (3, 297));
}

#[test]
fn two_equal_envelopes_in_one_file_are_two_calls() {
    let lake = Lake::new();
    lake.write("store/settings.toml", OWN_TYPE);
    let envelope = own_call(Value::Null, 0, json!([100, 10]));
    for (name, copies, calls) in [
        ("log.jsonl", 2, 2),
        ("moved.jsonl", 2, 2),
        ("log.jsonl", 3, 3),
    ] {
        lake.add(name, vec![envelope.clone(); copies]);
        assert_eq!(lake.count("usage"), calls);
    }
}

fn cost(record: Value) -> Option<f64> {
    Lake::of([record]).rows("usage")[0]["cost_usd"].as_f64()
}

#[test]
fn an_unknown_variant_does_not_take_the_price_of_its_prefix() {
    let of_model = |model| cost(chat(1, model, MORNING, 1_000, 100));
    for unknown in [
        "gemini-3.8-flash-cyber",
        "claude-sonnet-4-5-mini",
        "claude-haiku-4-5-9",
    ] {
        assert_eq!(of_model(unknown), None, "{unknown}");
    }
    for known in [
        "gemini-3.8-flash-preview-09-2026",
        "claude-sonnet-4-5@20250929",
        "claude-sonnet-4-5-thinking",
    ] {
        assert!(of_model(known).is_some(), "{known}");
    }
}

#[test]
fn writes_for_twelve_hours_and_openais_regions_cost_more() {
    let november = MORNING + 120 * 86_400;
    let with_writes = |lifetime: &str| {
        let mut response = chat(1, "gpt-6.3-astra", november, 10_000, 0);
        response["usage"]["prompt_tokens_details"] =
            json!({"cache_write_tokens": 10_000, "cache_write_tokens_details": {lifetime: 10_000}});
        cost(response)
    };
    // Its input costs $8 a million.
    assert_eq!(
        [with_writes("ttl_30m_tokens"), with_writes("ttl_12h_tokens")],
        [Some(0.1), Some(0.2)]
    );
    let mut fields = chat_fields("gpt-6.3-astra", 10_000, 0);
    fields["server.address"] = "eu.api.openai.com".into();
    assert_eq!(cost(traced("app", "aa", (0, 1), fields)), Some(0.088));
}

#[test]
fn random_bytes_are_one_reject() {
    use rand::prelude::*;
    let mut bytes = vec![0; 1 << 20];
    StdRng::seed_from_u64(1).fill_bytes(&mut bytes);
    // As happens by chance in one file of some dozens.
    bytes[500..503].copy_from_slice(b"\n{\"");
    assert_eq!(Lake::new().add_bytes("random.jsonl", bytes).rejected, 1);
}

fn generation(model: &str, usage: Value, metadata: Value) -> Value {
    json!({"id": "0a", "traceId": "ab12", "projectId": "p", "type": "GENERATION", "startTime": time(MORNING),
        "endTime": time(MORNING + 2), "model": model, "usageDetails": usage, "metadata": metadata})
}

#[test]
fn the_attributes_of_an_observation_say_what_langfuse_took_out_of_its_counts() {
    // The server took the cache out of an input that never had it, and stopped at zero.
    let usage = json!({"input": 0, "output": 20, "input_cached_tokens": 800, "total": 820});
    let attributes = json!({"gen_ai.usage.input_tokens": "30", "gen_ai.usage.output_tokens": "20"});
    let lake = Lake::of([generation(
        "claude-sonnet-4-5",
        usage,
        json!({"attributes": attributes}),
    )]);
    assert_eq!(
        (lake.totals(), lake.sum("cache_read_tokens")),
        ((1, 850), 800)
    );
    lake.prune(THE_END);
    lake.rebuild();
    assert_eq!(lake.totals(), (1, 850));
}

#[test]
fn thoughts_that_only_the_total_has_are_output() {
    let usage = json!({"input": 5, "output": 40, "total": 145});
    let mut observation = generation("gemini-2.5-flash", usage, json!({}));
    observation["output"] = json!({"usage_metadata": {"prompt_token_count": 5, "candidates_token_count": 40, "total_token_count": 145}});
    let lake = Lake::of([observation]);
    assert_eq!(
        (lake.totals(), lake.sum("reasoning_tokens")),
        ((1, 145), 100)
    );
    assert_eq!(lake.select("usage", "flags"), "reasoning_added");
}

#[test]
fn a_reply_without_an_output_count_is_flagged() {
    let lake = Lake::of([generation("gpt-4o", json!({"input": 100}), json!({}))]);
    assert!(lake.select("usage", "flags").contains("bad_count"));
}

#[test]
fn a_root_of_langsmith_counts_only_until_its_calls_come() {
    let run = |id: &str, kind: &str, parent: Option<&str>| {
        json!({"id": id, "trace_id": "root", "parent_run_id": parent, "dotted_order": id, "name": kind, "run_type": kind,
            "start_time": time(MORNING), "end_time": time(MORNING + 2), "prompt_tokens": 100, "completion_tokens": 10})
    };
    let lake = Lake::of([run("root", "chain", None)]);
    assert_eq!(lake.totals(), (1, 110));
    assert!(lake.select("usage", "flags").contains("aggregate"));
    lake.add("more.jsonl", [run("model", "llm", Some("root"))]);
    assert_eq!(lake.totals(), (1, 110));
    assert!(!lake.select("usage", "flags").contains("aggregate"));
}

#[test]
fn a_generated_image_makes_the_cost_a_lower_bound() {
    let response = json!({"id": "resp_0123456789abcdef", "object": "response", "created_at": MORNING, "model": "gpt-4.1",
        "output": [{"type": "image_generation_call", "status": "completed"}],
        "usage": {"input_tokens": 200, "output_tokens": 10}});
    assert!(
        Lake::of([response])
            .select("usage", "flags")
            .contains("charge_not_priced")
    );
}

#[test]
fn a_record_behind_the_prefix_of_a_logger_is_read() {
    let prefix = "[INFO]\t2026-07-20T08:00:00.000Z\tea19d680-5724-4c41-5b1d-a571c37c010d\t";
    let records = [
        invocation(1),
        span("a1", "", chat_fields("gpt-4o", 100, 10)),
        chat("chatcmpl-0123456789abcdef", "gpt-4o", MORNING, 100, 10),
    ];
    for record in records {
        let lake = Lake::of([json!({"events": [{"message": format!("{prefix}{record}\n")}]})]);
        assert_eq!(lake.totals(), (1, 110), "{record}");
        assert!(lake.select("documents", "body").contains("ea19d680"));

        let exported = format!(
            "2026-07-20T08:00:00.000Z START\n\n2026-07-20T08:00:00.000Z {prefix}{record}\n"
        );
        let lake = Lake::new();
        lake.ingest(&[lake
            .write("task/000000.gz", gzip(exported.as_bytes()))
            .with_file_name("")]);
        assert_eq!(lake.totals(), (1, 110), "{record}");
    }
}
