use std::time::{Duration, Instant};

use rand::prelude::*;

use super::*;

fn split(input: &[u8], size: usize, limit: usize) -> Vec<(u64, Cut, String)> {
    let mut splitter = Splitter::new(input, limit);
    let mut records = Vec::new();
    while !splitter.is_done() {
        let block = splitter.next_block(size);
        let text = |range| String::from_utf8_lossy(&block.bytes[range]).into_owned();
        records.extend(
            block
                .spans
                .iter()
                .map(|span| (span.line, span.cut, text(span.range.clone()))),
        );
    }
    records
}

/// The records, marked `!` if oversized and `?` if unfinished, which must not depend on the block size.
fn records(input: &str) -> Vec<String> {
    let whole = split(input.as_bytes(), 1 << 16, 40);
    for size in 1..12 {
        assert_eq!(
            split(input.as_bytes(), size, 40),
            whole,
            "blocks of {size} in {input:?}"
        );
    }
    let mark = |cut| ["", "!", "?"][cut as usize];
    whole
        .into_iter()
        .map(|(line, cut, text)| format!("{line}{} {}", mark(cut), &text[..text.len().min(20)]))
        .collect()
}

#[test]
fn lines_arrays_and_pretty_objects_are_records() {
    assert_eq!(
        records("{\"a\":1}\r\n\r\n{\"a\":2}"),
        ["1 {\"a\":1}", "3 {\"a\":2}"]
    );
    assert_eq!(
        records("[{\"a\":\"]\"},\n {\"b\":[]}]\n[]\n[{}]"),
        ["1 {\"a\":\"]\"}", "2 {\"b\":[]}", "4 {}"]
    );
    assert_eq!(
        records("{\n\"a\": [\n{}\n]\n}{\n}\n"),
        ["1 {\n\"a\": [\n{}\n]\n}", "5 {\n}"]
    );
    assert_eq!(
        records("[{},1,\"x,\",null,{}]"),
        ["1 {}", "1 1", "1 \"x,\"", "1 null", "1 {}"]
    );
}

#[test]
fn a_line_cut_anywhere_costs_only_itself() {
    let line = r#"{"a":[1,{"b":"x\"}"}],"c":{}}"#;
    for cut in 2..line.len() {
        let found = records(&format!("{}\n{{\"z\":1}}\n", &line[..cut]));
        assert_eq!(found.last().unwrap(), "2 {\"z\":1}", "cut at {cut}");
        assert_eq!(found.len(), 2, "cut at {cut}");
        assert!(records(&line[..cut])[0].starts_with("1? "), "cut at {cut}");
    }
    assert_eq!(
        records("[INFO] up, {soon}\n{}"),
        ["1 [INFO] up, {soon}", "2 {}"]
    );
    assert_eq!(
        records("{\n\"a\": \"cut\n{\n}\n{\n\"b\""),
        ["1 {\n\"a\": \"cut", "3 {\n}", "5? {\n\"b\""]
    );
}

#[test]
fn a_record_over_the_limit_is_passed_over() {
    let big = format!("{{\"a\":\"{}\"}}", "x".repeat(200));
    assert_eq!(
        records(&format!("{big}\n{{}}\n")),
        ["1! {\"a\":\"xxxxxxxxxxxxxx", "2 {}"]
    );
    assert_eq!(
        records(&format!("[{big},{{}}]")),
        ["1! {\"a\":\"xxxxxxxxxxxxxx", "1 {}"]
    );
    assert_eq!(
        records(&format!("{}\n{{}}", "[".repeat(200))),
        ["1! [[[[[[[[[[[[[[[[[[[[", "2 {}"]
    );
}

#[test]
fn a_block_of_tiny_records_is_bounded_and_none_is_lost() {
    let input = "{}\n".repeat(100_000);
    assert!(
        Splitter::new(input.as_bytes(), 40)
            .next_block(1 << 20)
            .spans
            .len()
            < 20_000
    );
    for size in [70_000, 1 << 20] {
        assert!(
            split(input.as_bytes(), size, 40)
                .iter()
                .map(|record| record.0)
                .eq(1..=100_000)
        );
    }
}

/// Splits and parses mutated input. Set `RUNLAKE_FUZZ_SECONDS` to go on for longer.
#[test]
fn fuzzed_input_never_panics_or_hangs() {
    let pieces: [&[u8]; 24] = [
        b"{",
        b"}",
        b"[",
        b"]",
        b"\"",
        b"\\",
        b",",
        b":",
        b"\n",
        b"\r\n",
        b" ",
        b"{\n",
        b"\n  {",
        b"\\u",
        b"\\ud83c",
        b"NaN",
        b"-",
        b"1e",
        b"\xEF\xBB\xBF",
        b"\xFF",
        b"\0",
        "é".as_bytes(),
        b"{\"a\":[1,{\"b\":\"c\\n\"}]}",
        b"{\"k\":\"v\"}\n",
    ];
    let seconds =
        std::env::var("RUNLAKE_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    for seed in (0..).take_while(|&seed| seed < 5_000 || Instant::now() < deadline) {
        let mut random = StdRng::seed_from_u64(seed);
        let input: Vec<u8> = (0..random.random_range(0..60))
            .flat_map(|_| pieces.choose(&mut random).unwrap().to_vec())
            .collect();
        let records = split(
            &input,
            random.random_range(1..64),
            random.random_range(8..200),
        );
        let lines = 1 + memchr::memchr_iter(b'\n', &input).count() as u64;
        assert!(records.is_sorted_by_key(|record| record.0), "seed {seed}");
        assert!(
            records.iter().all(|record| record.0 <= lines),
            "seed {seed}"
        );
        for (_, _, text) in records {
            let parsed = runlake_json::json::Parsed::new(&text);
            parsed
                .root()
                .entries()
                .for_each(|(key, value)| drop((key.str(), value.text_prefix(3), value.time())));
        }
        not_json(&input);
    }
}

#[test]
fn a_block_ends_soon_after_a_long_line() {
    let line = |length: usize| format!("{{\"a\":\"{}\"}}\n", "x".repeat(length));
    let input = String::from_iter([90_000, 300_000, 10, 500_000, 70_000].map(line));
    let mut splitter = Splitter::new(input.as_bytes(), 64 << 20);
    // 200,000 bytes end inside the second line, which would otherwise be copied to the next block.
    let block = splitter.next_block(200_000);
    assert_eq!(block.spans.len(), 3);
    let whole = split(input.as_bytes(), 1 << 20, 64 << 20);
    assert_eq!(whole.len(), 5);
    for size in [1_000, 40_000, 200_000] {
        assert_eq!(split(input.as_bytes(), size, 64 << 20), whole);
    }
}
