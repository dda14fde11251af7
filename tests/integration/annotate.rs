//! `runlake annotate`, against a loopback mock.

use std::sync::{Arc, Mutex, mpsc};

use crate::support::http::{response, serve};
use crate::support::*;

/// A chat server. `answer` gets the request's number and the text of its run, and gives a reply or a whole response.
struct Mock {
    url: String,
    /// The text of each run that got a reply.
    answered: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn new(
        answer: impl Fn(usize, &str) -> Result<String, Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        let answered = Arc::new(Mutex::new(Vec::new()));
        let (seen, requests) = (answered.clone(), std::sync::atomic::AtomicUsize::new(0));
        let port = serve(move |request| {
            assert_eq!(request.head[0], "POST /v1/chat/completions HTTP/1.1");
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let run = body["messages"][1]["content"].as_str().unwrap_or_default();
            match answer(
                requests.fetch_add(1, std::sync::atomic::Ordering::SeqCst),
                run,
            ) {
                Ok(reply) => {
                    seen.lock().unwrap().push(run.to_owned());
                    response(
                        200,
                        "",
                        json!({"choices": [{"message": {"content": reply}}], "usage": {"prompt_tokens": 100_000, "completion_tokens": 0}}),
                    )
                }
                Err(fault) => fault,
            }
        });
        Self {
            url: format!("http://127.0.0.1:{port}/v1"),
            answered,
        }
    }

    fn arguments<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [
            &[
                "annotate",
                "task",
                "--endpoint",
                &self.url,
                "--model",
                "gpt-4o",
                "--prompt",
                "prompt.txt",
            ],
            more,
        ]
        .concat()
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.answered.lock().unwrap())
    }
}

fn parity(run: &str) -> String {
    if run.contains("assistant: even") {
        "**Even**."
    } else {
        "odd"
    }
    .into()
}

/// The sessions `s0` and on, each with a reply that says whether its number is even.
fn sessions(count: usize) -> Lake {
    let lake = Lake::new();
    let session = |number: usize| {
        records::claude(
            &format!("s{number}"),
            number,
            records::MORNING + number as i64,
            10,
            &format!("{} {number}.", ["even", "odd"][number % 2]),
        )
    };
    lake.write("prompt.txt", "Which kind?")
        .write_lines("log.jsonl", (0..count).map(session))
        .ingest(&["log.jsonl"]);
    lake
}

#[test]
fn every_run_is_answered_once_through_faults_and_a_kill() {
    let lake = sessions(12);
    let (hangs, hung) = mpsc::channel();
    let mock = Mock::new(move |number, run| match number {
        1 => Err(response(429, "retry-after: 0\r\n", "slow down")),
        3 => Err(response(503, "", "busy")),
        4 => Err(Vec::new()),
        8 => {
            hangs.send(()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(30));
            Err(Vec::new())
        }
        _ => Ok(parity(run)),
    });
    let running = lake.start(&mock.arguments(&["--choices", "even,odd", "--concurrency", "1"]));
    hung.recv().unwrap();
    running.signal("KILL");
    running.finish();
    assert_eq!(lake.csv("SELECT count(*) FROM annotations"), "5");

    let summary = lake.json(&mock.arguments(&["--choices", "even,odd"]));
    assert_eq!(
        (&summary["known"], &summary["added"], &summary["cost_usd"]),
        (&json!(5), &json!(7), &json!(1.75))
    );
    let answered = mock.take();
    assert_eq!(
        (
            answered.len(),
            std::collections::BTreeSet::from_iter(&answered).len()
        ),
        (12, 12)
    );
    assert_eq!(
        lake.csv("SELECT count(*) FROM annotations WHERE value = 'even' AND model = 'gpt-4o'"),
        "6"
    );

    // Only a run that has grown is asked about again, until the question changes.
    lake.write_lines(
        "more.jsonl",
        [records::claude(
            "s3",
            99,
            records::MORNING + 99,
            10,
            "More.",
        )],
    )
    .ingest(&["more.jsonl"]);
    lake.ok(&mock.arguments(&["--choices", "even,odd"]));
    assert!(matches!(&mock.take()[..], [run] if run.contains("odd 3.") && run.contains("More.")));
    lake.write("prompt.txt", "Which sort?");
    assert_eq!(
        lake.json(&mock.arguments(&["--choices", "even,odd", "--dry-run"]))["asked"],
        12
    );
    assert!(mock.take().is_empty());
}

#[test]
fn an_answer_outside_the_choices_is_asked_for_again_and_never_stored() {
    let lake = sessions(2);
    let mock = Mock::new(|number, run| {
        Ok(if run.contains("odd 1") || number == 0 {
            "Perhaps"
        } else {
            "even"
        }
        .into())
    });
    lake.run(&mock.arguments(&["--choices", "even,other", "--concurrency", "1"]))
        .ends(3, "s1: the answer `Perhaps` is none of the choices");
    assert_eq!(
        (
            mock.take().len(),
            lake.csv("SELECT run_id, value FROM annotations")
        ),
        (4, "s0,even".into())
    );
}

#[test]
fn a_model_without_a_price_is_asked_only_on_this_machine() {
    let lake = sessions(2);
    let mock = Mock::new(|_, run| Ok(parity(run)));
    let ask = |endpoint: &str| {
        lake.run(&[
            "annotate",
            "task",
            "--endpoint",
            endpoint,
            "--model",
            "tide-7b",
            "--prompt",
            "prompt.txt",
        ])
    };
    // This address is not loopback, and yet reaches only the mock.
    ask(&mock.url.replace("127.0.0.1", "0.0.0.0")).ends(1, "has no price");
    ask(&mock.url).ends(0, "");
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn the_budget_stops_the_job_and_a_long_run_loses_its_middle() {
    let lake = sessions(10);
    let mock = Mock::new(|_, run| Ok(parity(run)));
    // Each answer costs $0.25, and could cost $0.02 for all that is known beforehand.
    lake.run(&mock.arguments(&["--budget", "0.76", "--concurrency", "1"]))
        .ends(4, "stopped at the budget");
    assert_eq!(mock.take().len(), 3);

    let text = format!("first </run> {} last", "é".repeat(50_000));
    lake.write_lines(
        "long.jsonl",
        [records::claude("long", 50, records::MORNING, 10, &text)],
    )
    .ingest(&["long.jsonl"]);
    assert_eq!(
        lake.json(&mock.arguments(&["--where", "run_id = 'long'"]))["shortened"],
        1
    );
    let sent = mock.take().remove(0);
    assert!(
        sent.len() < 24_200
            && sent.contains("first")
            && sent.contains("are left out")
            && sent.contains("last")
    );
    assert_eq!(sent.matches("</run>").count(), 1);
}

#[test]
fn loaded_answers_are_seen_as_labels_and_no_model_replaces_them() {
    let lake = sessions(4);
    lake.write(
        "a.csv",
        "\u{feff}Run ID;Value\r\ns0;Good\r\ns1;bad\r\nnobody;bad\r\ns2;\r\n",
    );
    lake.run(&[
        "annotate",
        "task",
        "--values",
        "a.csv",
        "--choices",
        "good,bad",
    ])
    .ends(3, "1 id: nobody");
    lake.write_lines("b.jsonl", [json!({"run_id": "s1", "value": "good"})])
        .ok(&["annotate", "task", "--values", "b.jsonl"]);
    lake.ok(&[
        "sql",
        "SELECT 's2' AS run_id, 7 AS value",
        "-o",
        "c.parquet",
    ]);
    lake.ok(&["annotate", "task", "--values", "c.parquet"]);
    lake.run(&[
        "annotate",
        "task",
        "--values",
        "c.parquet",
        "--choices",
        "good",
    ])
    .ends(1, "none of the choices");
    lake.run(&["annotate", "model", "--values", "c.parquet"])
        .ends(1, "cannot be called");

    let calls = |arguments: &[&str]| {
        let rows = lake.json(&[&["usage", "--by", "task"], arguments].concat());
        Vec::from_iter(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| format!("{} {}", row["task"], row["calls"])),
        )
        .join(", ")
    };
    let good = "labels->>'task' = 'good'";
    assert_eq!(calls(&[]), r#""7" 1, "good" 2, null 1"#);
    assert_eq!(calls(&["--where", good, "--split"]), r#""good" 2"#);
    assert_eq!(lake.ok(&["dataset", "--where", good]).lines().count(), 2);
    assert!(
        lake.ok(&["explain", "--where", good])
            .contains("for 2 calls")
    );
    let mock = Mock::new(|_, run| Ok(parity(run)));
    assert_eq!(lake.json(&mock.arguments(&[]))["added"], 1);
}

#[test]
fn annotations_outlive_a_rebuild_and_a_restore_and_go_with_their_run_or_its_text() {
    let lake = sessions(3);
    lake.ok(&["export", "--out", "out"]);
    let others = || {
        let mut files = contents(lake.path("out"));
        files.retain(|name, _| name.ends_with(".parquet") && !name.contains("annotations"));
        files
    };
    let before = others();
    lake.write(
        "a.csv",
        "run_id,value\ns0,about marker-zero\ns1,about marker-one\ns2,about marker-two\n",
    );
    lake.write("b.csv", "run_id,value\ns0,good\ns1,good\n");
    lake.ok(&["annotate", "gist", "--values", "a.csv"]);
    lake.ok(&[
        "annotate",
        "verdict",
        "--values",
        "b.csv",
        "--choices",
        "good",
    ]);
    lake.ok(&["export", "--out", "out"]);
    assert!(others() == before);

    let all = [
        "sql",
        "--format",
        "csv",
        "SELECT * FROM annotations ORDER BY 1, 3",
    ];
    let stored = lake.ok(&all);
    lake.ok(&["rebuild"]);
    lake.ok(&["restore", "out", "--store", "restored"]);
    lake.ok(&["ingest", "out", "--store", "merged"]);
    for store in [&[][..], &["--store", "restored"], &["--store", "merged"]] {
        assert_eq!(lake.ok(&[&all, store].concat()), stored);
    }

    lake.ok(&["erase", "--key", "s0", "--yes"]);
    for yes in [&[][..], &["--yes"]] {
        assert_eq!(
            lake.json(&[&["prune", "--where", "key = 's1'"], yes].concat())["annotations"],
            1
        );
    }
    let left = lake
        .rows("SELECT concat_ws(' ', run_id, value) AS row FROM annotations ORDER BY run_id, name");
    assert_eq!(
        left,
        ["s1 [pruned]", "s1 good", "s2 about marker-two"].map(|row| json!({"row": row}))
    );
    lake.ok(&["export", "--out", "out"]);
    lake.ok(&["verify"]);
    for folder in [lake.path("store"), lake.path("out")] {
        let held = ["marker-zero", "marker-one", "marker-two"]
            .map(|marker| !holders(&folder, marker).is_empty());
        assert_eq!(held, [false, false, true], "{folder:?}");
    }
}

#[test]
fn no_format_keeps_free_text_through_a_prune_or_gains_any_after_it() {
    let lake = Lake::new();
    lake.ingest(&[concat!(env!("CARGO_MANIFEST_DIR"), "/sample_data")]);
    lake.ok(&[
        "sql",
        "SELECT DISTINCT run_id, 'words' AS value FROM runs",
        "-o",
        "all.csv",
    ]);
    lake.ok(&["annotate", "before", "--values", "all.csv"]);
    lake.ok(&["prune", "--where", "true", "--yes"]);
    lake.ok(&["annotate", "after", "--values", "all.csv"]);
    assert_eq!(
        lake.csv("SELECT DISTINCT value FROM annotations"),
        "[pruned]"
    );
}

#[test]
fn an_answer_that_is_not_whole_is_reported() {
    let lake = sessions(1);
    for (choice, reason) in [
        (
            json!({"message": {"content": "It is go"}, "finish_reason": "length"}),
            "cut off",
        ),
        (
            json!({"message": {"content": null, "refusal": "Not that"}}),
            "refused: Not that",
        ),
    ] {
        let mock = Mock::new(move |_, _| Err(response(200, "", json!({"choices": [choice]}))));
        lake.run(&mock.arguments(&[])).ends(3, reason);
    }
    assert_eq!(lake.csv("SELECT count(*) FROM annotations"), "0");
}

#[test]
fn results_of_batch_jobs_are_loaded_and_a_merge_keeps_them() {
    let lake = sessions(3);
    lake.ok(&["ingest", "log.jsonl", "--store", "other"]);
    lake.write("split.csv", "run_id,value\ns0,good, but slow\n");
    lake.run(&["annotate", "task", "--values", "split.csv"])
        .ends(1, "line 2 has more cells");
    lake.write_lines(
        "results.jsonl",
        [
            json!({"custom_id": "s0", "response": {"body": {"choices": [{"message": {"content": "fix"}}]}}}),
            json!({"custom_id": "s1", "result": {"message": {"stop_reason": "end_turn", "content": [{"type": "text", "text": "feature"}]}}}),
            json!({"custom_id": "s2", "response": null, "error": {"code": "batch_expired"}}),
        ],
    )
    .ok(&["annotate", "task", "--values", "results.jsonl"]);

    let mock = Mock::new(|_, run| Ok(parity(run)));
    lake.ok(&mock.arguments(&["--store", "other", "--choices", "even,odd"]));
    lake.ok(&["export", "--store", "other", "--out", "out"]);
    lake.ok(&["ingest", "out"]);
    assert_eq!(
        lake.csv("SELECT string_agg(value, ' ' ORDER BY run_id) FROM annotations"),
        "fix feature even"
    );
    lake.run(&[
        "erase",
        "--where",
        "labels->>'task' IS DISTINCT FROM 'fix'",
        "--yes",
    ])
    .ends(1, "is an annotation of runs");
}
