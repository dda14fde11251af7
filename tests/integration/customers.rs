//! Erasing or labelling a customer reaches all that is shown under their label, and nothing of anyone else.

use runlake_formats::formats;
use runlake_formats::scenes::{World, event};

use crate::support::records::*;
use crate::support::*;

const ACME: &str = "labels->>'tenant' = 'acme'";
const POINTER: &str = "[labels]\ntenant = '/attributes/tenant'";
const NONE: [&str; 0] = [];

/// Which of a scene's records get the customer's label. All others have to inherit it.
enum Labelled {
    AllLogs,
    Logs(&'static [usize]),
    /// Those whose JSON holds this.
    Records(&'static str),
}

type Scene = fn(&mut World);

const SCENES: [(Scene, Labelled); 18] = [
    (formats::claude_code::scene::write, Labelled::Logs(&[3])),
    (formats::codex::scene::write, Labelled::Logs(&[0, 1])),
    (
        formats::otlp::scene::write,
        Labelled::Records("invoke_agent"),
    ),
    (formats::griptape::scene::write, Labelled::AllLogs),
    (formats::foundation_ai::scene::write, Labelled::AllLogs),
    (
        formats::korchestrator::scene::write,
        Labelled::Records("\"superstep\":0"),
    ),
    (formats::litellm::scene::write, Labelled::Logs(&[0])),
    (
        formats::langfuse::scene::write,
        Labelled::Records("\"tags\""),
    ),
    (formats::langsmith::scene::write, Labelled::AllLogs),
    (formats::bedrock_logs::scene::write, Labelled::Logs(&[0, 1])),
    (formats::gemini_cli::scene::write, Labelled::Logs(&[1])),
    (formats::opencode::scene::write, Labelled::AllLogs),
    (formats::anthropic::scene::write, Labelled::AllLogs),
    (formats::openai::scene::streams, Labelled::Logs(&[0])),
    (formats::openai::scene::short_ids, Labelled::AllLogs),
    (formats::gemini::scene::write, Labelled::AllLogs),
    (formats::bedrock::scene::write, Labelled::AllLogs),
    (formats::json::scene::write, Labelled::AllLogs),
];

/// `record` with `marker` in each of its texts. Spans, events and sessions that have none are given one.
fn marked(record: &Value, marker: &str) -> String {
    let mut line = record.to_string();
    for text in [
        "Prompt ",
        "Reply ",
        "Question ",
        "Text ",
        "Part ",
        "So.",
        "Check the tides",
        "again",
    ] {
        line = line.replace(text, &format!("{marker} {text}"));
    }
    for text in ["so", "ok"] {
        line = line.replace(&format!("\"{text}\""), &format!("\"{marker} {text}\""));
    }
    let note = json!({"key": "note", "value": {"stringValue": format!("{marker} wrote")}});
    line.replace("\"attributes\":[", &format!("\"attributes\":[{note},"))
        .replace(
            "\"projectID\"",
            &format!("\"title\":\"{marker} asks\",\"projectID\""),
        )
        + "\n"
}

/// Writes every scene for `tenant`: what has the label under their name, and the rest under `unlabelled`.
fn write_scenes(lake: &Lake, world: &mut World, tenant: &str, marker: &str) {
    for (number, (scene, labelled)) in SCENES.iter().enumerate() {
        scene(world);
        for (place, log) in world.logs.drain(..).enumerate() {
            let (mut with, mut without) = (String::new(), String::new());
            for line in log.iter().map(|record| marked(record, marker)) {
                let has_label = match labelled {
                    Labelled::AllLogs => true,
                    Labelled::Logs(places) => places.contains(&place),
                    Labelled::Records(text) => line.contains(text),
                };
                if has_label {
                    with += &line
                } else {
                    without += &line
                }
            }
            let name = format!("{}-{number}-{place}.jsonl", &marker[..2]);
            lake.write(&format!("{}/{name}", &tenant[..1]), with);
            lake.write(&format!("unlabelled/{name}"), without);
        }
    }
}

#[test]
fn in_every_format_an_erased_customer_leaves_no_byte_and_another_loses_none() {
    for seed in 0..std::env::var("RUNLAKE_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let lake = Lake::new();
        let mut world = World::new(seed);
        write_scenes(&lake, &mut world, "acme", "QUINCE");
        write_scenes(&lake, &mut world, "globex", "DAMSON");
        let mut ingests = [
            &["a", "--label", "tenant=acme"][..],
            &["g", "--label", "tenant=globex"],
            &["unlabelled"],
        ];
        ingests.rotate_left(seed as usize % 3);
        for arguments in ingests {
            lake.ingest(arguments);
        }
        lake.ok(&["export", "--out", "out"]);
        let formats = "SELECT count(DISTINCT format) FROM documents WHERE body LIKE '%QUINCE%'";
        assert_eq!(lake.csv(formats), "17");
        let others = || {
            [
                ("documents", "body"),
                ("messages", "content"),
                ("runs", "title"),
            ]
            .map(|(table, text)| {
                sorted(lake.rows(&format!(
                    "SELECT * FROM {table} WHERE {text} LIKE '%DAMSON%'"
                )))
            })
        };
        let (texts, totals) = (others(), lake.totals());

        let keeps_usage = seed % 2 == 1;
        let mut erase = vec!["erase", "--where", ACME, "--yes"];
        erase.extend(keeps_usage.then_some("--keep-usage"));
        lake.ok(&erase);
        lake.ok(&["export", "--out", "out"]);
        let left = "SELECT source, position FROM documents WHERE body LIKE '%QUINCE%'";
        assert_eq!(lake.csv(left), "", "seed {seed}");
        for folder in ["store", "out"] {
            for text in ["QUINCE", "acme"] {
                assert_eq!(holders(lake.path(folder), text), NONE, "seed {seed}");
            }
        }
        assert!(others() == texts, "seed {seed}");
        assert_eq!(lake.totals() == totals, keeps_usage, "seed {seed}");
    }
}

fn call(prompt: &str) -> Value {
    json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": prompt.len(),
        "gen_ai.input.messages": json!([{"role": "user", "parts": [{"type": "text", "content": prompt}]}]).to_string()})
}

/// A trace in which each of two customers has a span with a call below it, and one call is nobody's.
fn shared_trace() -> Lake {
    let lake = Lake::new();
    let event = json!({"resourceLogs": [{"resource": {}, "scopeLogs": [{"scope": {"name": "tracer"}, "logRecords": [
        {"traceId": "ab12", "spanId": "a2", "timeUnixNano": "1", "body": {"stringValue": "QUINCE logged"}}]}]}]});
    lake.write("store/settings.toml", POINTER).write_lines(
        "trace.jsonl",
        [
            span("a3", "a2", call("QUINCE asks")),
            event,
            span("a2", "a1", json!({"note": "QUINCE plans"})),
            span("a1", "01", json!({"tenant": "acme"})),
            span("b1", "a1", json!({"tenant": "globex"})),
            span("b2", "b1", call("DAMSON asks too")),
            span("c1", "01", call("of the house")),
            span("01", "", json!({})),
        ],
    );
    lake.ingest(&["trace.jsonl"]);
    lake
}

#[test]
fn the_spans_below_go_and_those_of_others_in_the_trace_stay() {
    for how in [&[][..], &["--keep-usage"]] {
        let lake = shared_trace();
        let receipt = lake.json(&[&["erase", "--where", ACME, "--yes"], how].concat());
        assert_eq!(receipt["staying"], 4);
        assert_eq!(holders(&lake.store, "QUINCE"), NONE);
        let said = "SELECT content FROM messages WHERE content <> '[pruned]' ORDER BY 1";
        assert_eq!(lake.csv(said), "DAMSON asks too;of the house");
    }
}

#[test]
fn a_call_that_is_kept_for_its_usage_is_not_charged_to_the_customer_above_it() {
    let lake = shared_trace();
    lake.ok(&[
        "erase",
        "--where",
        "labels->>'tenant' = 'globex'",
        "--keep-usage",
        "--yes",
    ]);
    let tokens = "SELECT sum(input_tokens) FILTER (WHERE labels->>'tenant' = 'acme'), sum(input_tokens) FROM usage";
    assert_eq!(lake.csv(tokens), "11,38");
}

#[test]
fn label_and_prune_see_the_same_documents_as_erase() {
    let lake = shared_trace();
    assert_eq!(
        lake.json(&["erase", "--where", ACME])["removed"]["documents"],
        4
    );
    assert_eq!(lake.json(&["prune", "--where", ACME])["documents"], 4);
    let nested = format!("doc_id IN (SELECT doc_id FROM documents WHERE {ACME})");
    assert_eq!(lake.json(&["prune", "--where", &nested])["documents"], 4);
    assert_eq!(
        lake.json(&["label", "plan=gold", "--where", ACME])["documents"],
        4
    );
    let gold = "SELECT content FROM messages WHERE labels->>'plan' = 'gold'";
    assert_eq!(lake.csv(gold), "QUINCE asks");
    lake.ok(&["prune", "--where", ACME, "--yes"]);
    assert_eq!(
        (holders(&lake.store, "QUINCE").len(), lake.csv(gold)),
        (0, "[pruned]".into())
    );
}

#[test]
fn a_users_transcripts_spans_and_side_files_go_with_their_log_events() {
    let capture = project("tests/fixtures/captures/claude-code");
    let lake = Lake::new();
    lake.ingest(&[
        &format!("{capture}/otlp/logs.jsonl"),
        "--label",
        "user=ines",
    ]);
    lake.ingest(&[&format!("{capture}/otlp"), &format!("{capture}/input")]);
    lake.ingest(&[&project("sample_data/codex")]);
    lake.ok(&["erase", "--where", "labels->>'user' = 'ines'", "--yes"]);
    let others = Lake::with(&[&project("sample_data/codex")]).tables();
    assert_same(
        &without_provenance(lake.tables()),
        &without_provenance(others),
        "",
    );
}

#[test]
fn a_session_that_two_users_took_turns_in_is_divided_by_time() {
    let lake = Lake::new();
    let turn = |user: &str, number: usize, seconds: i64| {
        let prompt = json!({"type": "user", "uuid": user, "sessionId": "s", "timestamp": time(seconds),
            "message": {"role": "user", "content": format!("{user} asks")}});
        let fields = json!({"event.name": "user_prompt", "session.id": "s", "user.email": user});
        let event = event("com.anthropic.claude_code.events", seconds, fields);
        [
            prompt,
            claude("s", number, seconds + 5, 1, &format!("{user} is told")),
            event,
        ]
    };
    lake.write_lines(
        "log.jsonl",
        [turn("ines", 1, MORNING), turn("omar", 2, MORNING + 600)].concat(),
    );
    lake.ingest(&["log.jsonl"]);
    lake.ok(&["erase", "--where", "labels->>'user' = 'ines'", "--yes"]);
    assert_eq!(
        lake.csv("SELECT content FROM messages ORDER BY 1"),
        "omar asks;omar is told"
    );
}

#[test]
fn a_prompt_is_of_the_user_whose_call_answers_it() {
    let lake = Lake::new();
    let turn = |user: &str, number: usize, asked: i64, answered: i64| {
        let prompt = json!({"type": "user", "uuid": user, "sessionId": "s", "timestamp": time(MORNING + asked),
            "message": {"role": "user", "content": format!("{user} asks")}});
        let fields = json!({"event.name": "tool_decision", "session.id": "s", "user.email": user});
        [
            prompt,
            claude(
                "s",
                number,
                MORNING + answered,
                1,
                &format!("{user} is told"),
            ),
            event(
                "com.anthropic.claude_code.events",
                MORNING + answered,
                fields,
            ),
        ]
    };
    let turns = [
        turn("omar", 1, 0, 10),
        turn("ines", 2, 30, 90),
        turn("zoe", 3, 100, 160),
    ];
    lake.write_lines("log.jsonl", turns.concat())
        .ingest(&["log.jsonl"]);
    lake.ok(&["erase", "--where", "labels->>'user' = 'ines'", "--yes"]);
    assert_eq!(
        lake.csv("SELECT content FROM messages ORDER BY 1"),
        "omar asks;omar is told;zoe asks;zoe is told"
    );
}

#[test]
fn a_record_that_is_about_an_erased_one_goes_with_it() {
    let [line, trace, request] =
        [1, 2, 3].map(|n| format!("7d4c1f0a-52be-4e83-9a61-3f0c8b27d59{n}"));
    let mut reply = claude("s", 1, MORNING, 1, "text");
    reply["uuid"] = json!(line);
    let lake = Lake::new();
    lake.write_lines("acme/session.jsonl", [reply])
        .write_lines("acme/traces.jsonl", [json!({"id": trace, "timestamp": time(MORNING), "name": "chat", "projectId": "p",
            "htmlPath": "/p/t", "tags": [], "public": false, "bookmarked": false})])
        .write_lines("acme/invocations.jsonl", [json!({"schemaType": "ModelInvocationLog", "schemaVersion": "1.0",
            "timestamp": time(MORNING), "requestId": request, "operation": "Converse", "modelId": "amazon.nova-lite-v1:0",
            "input": {"inputTokenCount": 9}, "output": {"outputTokenCount": 1}})])
        .ingest(&["acme", "--label", "tenant=acme"]);
    let summary = json!({"type": "summary", "summary": "QUINCE in short", "leafUuid": line});
    lake.write_lines(
        "others/next.jsonl",
        [summary, claude("t", 2, MORNING, 1, "DAMSON")],
    )
    .write_lines(
        "others/scores.jsonl",
        [json!({"traceId": trace, "name": "feedback", "value": 0, "comment": "QUINCE"})],
    )
    .write_lines(
        &format!("others/data/{request}_input.json"),
        [json!({"messages": [{"role": "user", "content": "QUINCE"}]})],
    )
    .ingest(&["others"]);
    lake.ok(&["erase", "--where", ACME, "--yes"]);
    assert_eq!(holders(&lake.store, "QUINCE"), NONE);
    assert_eq!(lake.csv("SELECT content FROM messages"), "DAMSON");
}

#[test]
fn what_is_kept_for_its_usage_names_no_user() {
    let lake = Lake::new();
    let names = json!({"tenant": "acme", "user.id": "u1", "user.name": "QUINCE", "enduser.id": "QUINCE@acme.example"});
    let mut below = call("asks");
    below["tenant.name"] = json!("QUINCE");
    lake.write("store/settings.toml", POINTER)
        .write_lines(
            "trace.jsonl",
            [span("a1", "", names), span("a2", "a1", below)],
        )
        .ingest(&["trace.jsonl"]);
    lake.ok(&["erase", "--where", ACME, "--keep-usage", "--yes"]);
    assert_eq!(
        (holders(&lake.store, "QUINCE").len(), lake.totals()),
        (0, "1,4".into())
    );
}

#[test]
fn the_export_of_one_key_has_only_its_own_rows_of_a_map() {
    let lake = Lake::new();
    for (call, user) in ["ines", "omar"].into_iter().enumerate() {
        lake.write_lines("log.jsonl", [claude(user, call, MORNING, 1, "text")])
            .ingest(&["log.jsonl", "--label", &format!("user={user}")]);
    }
    for map in [
        "key,contact\nines,QUINCE\nomar,DAMSON\n",
        "user,team\nines,Maps\nomar,DAMSON\n",
    ] {
        lake.write("map.csv", map)
            .ok(&["label", "--map", "map.csv"]);
    }
    lake.ok(&["export", "--key", "ines", "--out", "out"]);
    assert_eq!(holders(lake.path("out"), "DAMSON"), NONE);
    let restored = Lake::new();
    restored.ok(&["restore", &lake.path("out").display().to_string()]);
    assert_eq!(
        restored.csv("SELECT labels->>'contact', labels->>'team' FROM usage"),
        "QUINCE,Maps"
    );
}

#[test]
fn the_events_of_a_stream_or_of_a_griptape_run_go_together() {
    let stream = |id: &str, text: &str| {
        let message = json!({"id": id, "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": [],
            "usage": {"input_tokens": 9, "output_tokens": 1}});
        [
            json!({"type": "message_start", "message": message, "attributes": {"tenant": text.eq("QUINCE").then_some("acme")}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "message_stop"}),
        ]
    };
    let run = |id: &str, text: &str| {
        let artifact = json!({"type": "TextArtifact", "value": text});
        [
            json!({"type": "StartStructureRunEvent", "id": id, "timestamp": MORNING, "meta": {}, "structure_id": "agent",
                "input_task_input": artifact, "attributes": {"tenant": text.eq("QUINCE").then_some("acme")}}),
            json!({"type": "TextChunkEvent", "id": format!("{id}1"), "timestamp": MORNING, "meta": {}, "token": text}),
            json!({"type": "FinishStructureRunEvent", "id": format!("{id}2"), "timestamp": MORNING, "meta": {},
                "structure_id": "agent", "output_task_input": artifact, "output_task_output": artifact}),
        ]
    };
    let lake = Lake::new();
    lake.write("store/settings.toml", POINTER)
        .write_lines(
            "logs/streams.jsonl",
            [
                stream("msg_01AbCdEfGh1234Xyz", "QUINCE"),
                stream("msg_01ZyXwVuTs9876Abc", "DAMSON"),
            ]
            .concat(),
        )
        .write_lines(
            "logs/runs.jsonl",
            [run("e", "QUINCE"), run("f", "DAMSON")].concat(),
        )
        .ingest(&["logs"]);
    lake.ok(&["erase", "--where", ACME, "--yes"]);
    assert_eq!(holders(&lake.store, "QUINCE"), NONE);
    assert_eq!(lake.csv("SELECT count(*) FROM documents"), "6");
}

#[test]
fn a_label_on_one_record_does_not_take_its_neighbours() {
    let lake = Lake::new();
    let notes = [
        json!({"attributes": {"tenant": "acme"}}),
        json!({"note": "of nobody"}),
    ];
    let line = |call: usize| {
        let mut line = claude("s", call, MORNING + call as i64, 1, "text");
        line["cwd"] = "/example/harbor".into();
        line
    };
    lake.write("store/settings.toml", POINTER)
        .write_lines("logs/notes.jsonl", notes)
        .write_lines("logs/session.jsonl", (0..3).map(line))
        .ingest(&["logs"]);
    lake.ok(&[
        "label",
        "tenant=acme",
        "--where",
        "body->>'uuid' = 'line-1-1'",
    ]);
    assert_eq!(
        lake.json(&["erase", "--where", ACME, "--yes"])["removed"]["documents"],
        2
    );
}

#[test]
fn a_map_loses_the_rows_that_name_what_was_erased() {
    let lake = Lake::new();
    for (call, user) in [
        "Ines@acme.example",
        "omar@globex.example",
        "zoe@initech.example",
    ]
    .into_iter()
    .enumerate()
    {
        lake.write_lines(
            "log.jsonl",
            [claude(&call.to_string(), call, MORNING, 1, "text")],
        )
        .ingest(&["log.jsonl", "--label", &format!("user={user}")]);
    }
    let map = "user,tenant\nines@acme.example,acme\nnew@acme.example,acme\nomar@globex.example,globex\n\
        zoe@initech.example,initech\nnew@initech.example,initech\n";
    lake.write("map.csv", map)
        .ok(&["label", "--map", "map.csv"]);
    assert_eq!(
        lake.json(&["erase", "--where", ACME, "--yes"])["map_rows"],
        2
    );
    let zoe = "labels->>'user' = 'zoe@initech.example'";
    assert_eq!(
        lake.json(&["erase", "--where", zoe, "--keep-usage", "--yes"])["map_rows"],
        1
    );
    lake.ok(&["export", "--out", "out"]);
    for folder in ["store", "out"] {
        assert_eq!(
            [
                holders(lake.path(folder), "acme"),
                holders(lake.path(folder), "zoe")
            ]
            .concat(),
            NONE
        );
    }
    lake.write_lines("log.jsonl", [claude("new", 9, MORNING, 1, "text")])
        .ingest(&["log.jsonl", "--label", "user=new@initech.example"]);
    assert_eq!(
        lake.csv("SELECT labels->>'tenant' FROM usage WHERE labels ? 'tenant' ORDER BY 1"),
        "globex;initech"
    );
    assert!(!lake.run(&["usage"]).stderr.contains("rebuild"));
}
