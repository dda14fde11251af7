//! No text is left in temporary files, however a command ends, and a preview writes nothing.
#![cfg(target_os = "linux")]

use std::path::PathBuf;

use crate::support::records::*;
use crate::support::*;

/// A store, the logs that it has, and a temporary folder of its own.
fn prepared() -> (Lake, PathBuf) {
    let mut lake = Lake::new();
    let line = |call| claude(["a", "b"][call % 2], call, MORNING, 1, "private words");
    lake.write_lines("logs/log.jsonl", (0..6).map(line))
        .ingest(&["logs", "--label", "team=a"]);
    let temporary = lake.path("tmp");
    std::fs::create_dir(&temporary).unwrap();
    lake.environment
        .push(("TMPDIR", temporary.display().to_string()));
    (lake, temporary)
}

#[test]
fn no_signal_leaves_temporary_files() {
    for signal in ["INT", "HUP", "TERM", "KILL"] {
        for from in [&[][..], &["--from", "logs"]] {
            let (lake, temporary) = prepared();
            let spilling =
                "SELECT content || value FROM messages, generate_series(1, 100000000) ORDER BY 1";
            let arguments = [
                &[
                    "sql",
                    "--memory-limit",
                    "40MB",
                    "-o",
                    "result/rows.csv",
                    spilling,
                ],
                from,
            ]
            .concat();
            // Whoever runs the tests may have had the signal ignored.
            let mut command = lake.program("/usr/bin/env");
            command
                .args(["--default-signal", env!("CARGO_BIN_EXE_runlake")])
                .args(arguments);
            let mut running = Running(command.spawn().unwrap());
            let open_files = format!("/proc/{}/fd", running.0.id());
            let has_spilled = || {
                let mut open = std::fs::read_dir(&open_files)
                    .into_iter()
                    .flatten()
                    .flatten();
                open.any(|file| {
                    file.path()
                        .read_link()
                        .is_ok_and(|path| path.starts_with(&temporary))
                })
            };
            while !has_spilled() {
                assert!(
                    running.0.try_wait().unwrap().is_none(),
                    "{:?}",
                    running.finish()
                );
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            running.signal(signal);
            assert_eq!(
                running.finish().stderr.contains("interrupted"),
                signal != "KILL"
            );
            assert_eq!(
                std::fs::read_dir(&temporary).unwrap().count(),
                0,
                "{signal}"
            );
            assert_eq!(files(lake.path("result")), [""; 0], "{signal}");
        }
    }
}

#[test]
fn a_preview_writes_nothing_and_shows_what_will_happen() {
    let (lake, _) = prepared();
    let previews = [
        &["erase", "--key", "a"][..],
        &["erase", "--where", "labels->>'team' = 'a'", "--keep-usage"],
        &["prune", "--older-than", "1d"],
        &["prune", "--where", "key = 'a'"],
        &["prune", "--credentials"],
        &["rebuild", "--dry-run"],
    ];
    // With no room for any file, every write would fail.
    let outputs = previews.map(|preview| {
        lake.run_limited(0, &[preview, &["--format", "json"]].concat())
            .ends(0, "")
    });
    let receipt = lake.json(&["erase", "--key", "a", "--yes"]);
    assert_eq!(parse(&outputs[0].stdout)["removed"], receipt["removed"]);
    assert_eq!(receipt["removed"]["messages"], 3);
}
