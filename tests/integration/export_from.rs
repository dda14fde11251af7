//! `export --from` has no store behind it, so it must not drop the rows of files that are gone.

use crate::support::records::*;
use crate::support::*;

const EXPORT: [&str; 5] = ["export", "--from", "logs", "--out", "out"];

fn log(session: usize, calls: usize) -> String {
    let line = |call| {
        format!(
            "{}\n",
            claude(
                &session.to_string(),
                100 * session + call,
                MORNING,
                1,
                "text"
            )
        )
    };
    (0..calls).map(line).collect()
}

fn exported() -> Lake {
    let lake = Lake::new();
    lake.write("logs/a.jsonl", log(1, 3))
        .write("logs/b.jsonl", log(2, 3))
        .ok(&EXPORT);
    lake
}

fn calls(lake: &Lake) -> Value {
    parse(&read(lake.path("out/_runlake_manifest.json")))["tables"]["usage"]["rows"].take()
}

#[test]
fn a_file_that_is_gone_or_damaged_leaves_the_folder_as_it_is() {
    let mut corrupt = gzip(log(2, 3).as_bytes());
    corrupt[40] ^= 0xff;
    let damages = [
        None,
        Some(corrupt),
        Some(log(2, 2).into_bytes()),
        Some(b"<html>not found</html>".to_vec()),
        // Rotated away, with a longer log in its place.
        Some(log(3, 5).into_bytes()),
        // Cut back, and grown again.
        Some((log(2, 1) + &log(3, 4)).into_bytes()),
        // Grown, with a line in its middle spoilt.
        Some(log(2, 5).replace("line-201", "\"").into_bytes()),
    ];
    for damage in damages {
        let lake = exported();
        let before = contents(lake.path("out"));
        match damage {
            Some(bytes) => drop(lake.write("logs/b.jsonl", bytes)),
            None => std::fs::remove_file(lake.path("logs/b.jsonl")).unwrap(),
        }
        lake.run(&EXPORT).ends(1, "(b.jsonl)").ends(1, "--replace");
        assert!(contents(lake.path("out")) == before);
        lake.run(&[&EXPORT[..], &["--replace"]].concat());
        assert_ne!(calls(&lake), 6);
        assert!(!lake.run(&EXPORT).stderr.contains("--replace"));
    }
}

#[test]
fn files_may_grow_move_and_be_compressed_or_written_anew() {
    let lake = exported();
    let memory = |calls: usize| {
        json!({"data": Vec::from_iter((0..calls).map(|call| json!({"n": call})))}).to_string()
    };
    lake.write("logs/copy.jsonl", log(1, 3))
        .write("logs/state.json", memory(1))
        .ok(&EXPORT);
    std::fs::remove_file(lake.path("logs/copy.jsonl")).unwrap();
    lake.write("logs/a.jsonl", log(1, 4))
        .write("logs/old/b.jsonl.1.gz", gzip(log(2, 3).as_bytes()))
        .write("logs/b.jsonl", log(3, 1))
        .write("logs/state.json", memory(2))
        .ok(&EXPORT);
    assert_eq!(calls(&lake), 8);
    assert!(!read(lake.path("out/_runlake_manifest.json")).contains("logs/"));
}

#[test]
fn a_response_that_another_has_overwritten_is_lost() {
    let lake = Lake::new();
    let export = [&EXPORT[..], &["usage"]].concat();
    let response = |id: &str| {
        chat(
            format!("chatcmpl-AbCdEfGh1234Xyz{id}"),
            "gpt-4o",
            MORNING,
            10,
            1,
        )
    };
    lake.write_lines("logs/last.json", [response("a")])
        .ok(&export);
    lake.write_lines("logs/last.json", [response("b")])
        .run(&export)
        .ends(1, "(last.json)");
}

#[test]
fn replacing_one_table_does_not_give_up_the_others() {
    let lake = exported();
    std::fs::remove_file(lake.path("logs/b.jsonl")).unwrap();
    lake.ok(&[&EXPORT[..], &["usage", "--replace"]].concat());
    lake.ok(&[&EXPORT[..], &["usage"]].concat());
    lake.run(&EXPORT).ends(1, "b.jsonl");
}

#[test]
fn a_folder_whose_manifest_lists_no_files_does_not_shrink_either() {
    let lake = exported();
    let mut manifest = parse(&read(lake.path("out/_runlake_manifest.json")));
    manifest.as_object_mut().unwrap().remove("inputs").unwrap();
    lake.write("out/_runlake_manifest.json", manifest.to_string());
    for other in [log(2, 2), log(3, 5)] {
        lake.write("logs/b.jsonl", other)
            .run(&EXPORT)
            .ends(1, "no longer give all its rows");
    }
    lake.write("logs/b.jsonl", log(2, 4)).ok(&EXPORT);
    assert_eq!(calls(&lake), 7);
}

#[test]
fn an_export_may_lie_inside_the_folder_that_is_read_but_cannot_be_it() {
    let lake = Lake::new();
    lake.write("logs/a.jsonl", log(1, 3));
    lake.run(&["export", "--from", "logs", "--out", "logs/."])
        .ends(1, "choose another");
    assert_eq!(files(lake.path("logs")).len(), 1);
    let inside = ["export", "--from", "logs", "--out", "logs/out"];
    lake.ok(&inside);
    // As an interrupted first export leaves it.
    let manifest = lake.path("logs/out/_runlake_manifest.json");
    let origin = parse(&read(&manifest))["origin"].take();
    std::fs::remove_file(manifest).unwrap();
    let journal = json!({"origin": origin, "tables": {}});
    lake.write("logs/out/_runlake_unfinished", journal.to_string())
        .ok(&inside);
}

#[test]
fn an_export_that_is_read_is_never_replaced() {
    let lake = exported();
    let before = contents(lake.path("out"));
    let onto_itself = ["export", "--from", "out", "--out", "out", "--replace"];
    lake.run(&[&onto_itself[..], &["--since", "2100"]].concat())
        .ends(1, "choose another");
    assert!(contents(lake.path("out")) == before);
}

#[test]
fn a_column_that_no_table_has_is_refused_before_the_folder_is_made() {
    let lake = Lake::new();
    lake.write("logs/a.jsonl", log(1, 3))
        .run(&[&EXPORT[..], &["--without", "bodi"]].concat())
        .ends(1, "`body`");
    assert!(!lake.path("out").exists());
}

#[cfg(unix)]
#[test]
fn an_interrupted_export_leaves_no_scratch_files() {
    use std::io::Write;

    let lake = Lake::new();
    let mut command = lake.command(&["export", "--from", "-", "--out", "out"]);
    let mut export = Running(command.stdin(std::process::Stdio::piped()).spawn().unwrap());
    let mut input = export.0.stdin.take().unwrap();
    let has_scratch = || {
        std::fs::read_dir(lake.path("out"))
            .unwrap()
            .next()
            .is_some()
    };
    // Enough for a row group, which is the start of a file.
    let text = "words ".repeat(200_000);
    for call in 0..1_000 {
        writeln!(input, "{}", claude("s", call, MORNING, 1, &text)).unwrap();
        if has_scratch() {
            break;
        }
    }
    assert!(has_scratch());
    export.signal("TERM");
    export.finish().ends(143, "run the export again");
    assert!(!has_scratch());
}
