//! Each text is stored once, and every column comes back whole.

use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

fn said(call: usize) -> String {
    format!("Reply {call}: the tide turns at \"six\",\nand then the marée 🌊 rises. ").repeat(9)
}

/// The names of the columns that hold `text`.
fn columns_with(lake: &Lake, text: &str) -> Vec<String> {
    let holders = lake.holders(text);
    let columns = holders.iter().filter_map(|holder| holder.split_once(": "));
    columns.map(|(_, column)| column.into()).collect()
}

#[test]
fn a_reply_is_in_one_column() {
    let lake = Lake::new();
    lake.add("log.jsonl", [claude("s", 1, MORNING, 5, &said(1))]);
    assert_eq!(columns_with(&lake, "the tide turns at"), ["pieces"]);
}

#[test]
fn a_resource_is_stored_once_for_its_spans() {
    let noise = String::from_iter((0..2_000).map(|number| {
        runlake_formats::id::Id::of([number as u8, (number >> 8) as u8]).to_string()
    }));
    let request = |number: usize| {
        let mut request = span(&format!("{:x}", number + 1), "", json!({}));
        request["resourceSpans"][0]["resource"] =
            json!({"attributes": attributes(&json!({"notes": noise}))});
        request
    };
    let lake = Lake::new();
    lake.add("spans.jsonl", (0..50).map(request));
    let view = lake.store.view().unwrap();
    let stored: u64 = view
        .state
        .files_of(Table::Documents)
        .iter()
        .map(|file| file.size())
        .sum();
    assert!(stored < noise.len() as u64, "{stored}");
    let bodies = lake.rows("documents");
    assert!(
        bodies.len() == 50
            && bodies
                .iter()
                .all(|row| row["body"].as_str().unwrap().contains(&noise))
    );
}

#[test]
fn what_real_producers_wrote_comes_back_as_from_a_store_that_cuts_nothing() {
    let paths = [fixture("captures"), fixture("corpus"), fixture("otel")];
    let lake = Lake::new();
    lake.ingest(&paths);
    let whole = Lake::temporary(&paths, &Table::PUBLIC, Limits::default());
    let tables = [Table::Documents, Table::Messages];
    assert!(lake.count("messages") > 100);
    assert_same(&lake.only(&tables), &whole.only(&tables), "cut");
}

#[test]
fn messages_find_their_text_after_merging_pruning_and_erasing() {
    let lake = Lake::with_limits(TINY);
    let record = |call: usize| {
        claude(
            &(call % 4).to_string(),
            call,
            MORNING + call as i64,
            5,
            &said(call),
        )
    };
    for calls in [20..30, 0..25, 30..40] {
        lake.add(&format!("{}.jsonl", calls.start), calls.map(record));
    }
    let check = |expected: &dyn Fn(usize) -> Option<String>| {
        let mut found = lake.rows("messages");
        found.sort_by_key(|row| row["created_at"].to_string());
        let found = Vec::from_iter(found.iter().map(|row| row["content"].as_str().unwrap()));
        assert_eq!(found, Vec::from_iter((0..40).filter_map(expected)));
    };
    lake.store.compact(true).unwrap();
    check(&|call| Some(said(call)));
    lake.prune(MORNING + 13);
    let left = |call| {
        if call < 13 {
            "[pruned]".into()
        } else {
            said(call)
        }
    };
    check(&|call| Some(left(call)));
    assert_eq!(columns_with(&lake, "Reply 12:"), NONE);
    lake.erase("1");
    check(&|call| (call % 4 != 1).then(|| left(call)));
}
