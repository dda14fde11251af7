//! The laws of the `Format` trait, on generated logs. Set `RUNLAKE_SEEDS` to try more.

use std::path::PathBuf;

use rand::prelude::*;
use runlake_formats::formats;
use runlake_formats::scenes::World;
use runlake_store::schema::Table;

use crate::lake::*;

/// Cuts a log into files. With `overlaps`, each may begin with the end of the one before.
fn cut<'a>(log: &'a [Value], overlaps: bool, random: &mut StdRng) -> Vec<&'a [Value]> {
    let mut ends: Vec<usize> = (0..random.random_range(0..4))
        .map(|_| random.random_range(1..=log.len()))
        .chain([log.len()])
        .collect();
    ends.sort_unstable();
    ends.dedup();
    let mut start = 0_usize;
    let piece = |end| {
        let overlap = if overlaps {
            random.random_range(0..6)
        } else {
            0
        };
        let first = std::mem::replace(&mut start, end).saturating_sub(overlap);
        &log[first..end]
    };
    ends.into_iter().map(piece).collect()
}

#[track_caller]
fn assert_true(lake: &Lake, world: &World, when: &str) {
    let found = (
        lake.count("usage"),
        lake.sum("input_tokens"),
        lake.sum("output_tokens"),
        lake.sum("cache_read_tokens"),
    );
    let usage = || {
        lake.select(
            "usage",
            "created_at, format, input_tokens, output_tokens, flags, run_id, call_id",
        )
        .replace(';', "\n")
    };
    assert!(
        found == world.truth(),
        "{when}: {found:?} for {:?}\n{}",
        world.truth(),
        usage()
    );
}

fn without_positions(mut tables: Tables) -> Tables {
    for message in tables.get_mut("messages").unwrap() {
        message["position"].take();
    }
    tables
}

/// The tables that `--from` can be asked for, which must then be those of a store.
const SINKS: [&[Table]; 6] = [
    &[Table::Usage],
    &[Table::Documents, Table::Usage],
    &[
        Table::Usage,
        Table::FailedCalls,
        Table::ToolCalls,
        Table::Runs,
    ],
    &[Table::Messages],
    &[Table::ToolIo],
    &Table::PUBLIC,
];

fn holds_for(scenes: &[fn(&mut World)]) {
    for seed in 0..std::env::var("RUNLAKE_SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let mut world = World::new(seed);
        for scene in scenes {
            scene(&mut world);
        }
        let mut random = StdRng::seed_from_u64(seed);
        let overlaps = seed % 2 == 1;
        // With room, the spans of a commit are enough to be divided among the cores.
        let incremental = Lake::with_limits(if seed % 3 == 2 { ROOMY } else { TINY });
        let mut pieces = Vec::new();
        for log in &world.logs {
            pieces.extend(cut(log, overlaps, &mut random).into_iter().map(lines));
        }
        pieces.shuffle(&mut random);

        // A file may first be seen half written, and may come again under another name.
        let mut paths = Vec::<PathBuf>::new();
        let mut commit = Vec::new();
        for (number, piece) in pieces.iter().enumerate() {
            let name = format!("{number}/log.jsonl");
            if random.random_bool(0.3) {
                commit
                    .push(incremental.write(&name, &piece[..random.random_range(0..piece.len())]));
                incremental.ingest(&std::mem::take(&mut commit));
            }
            paths.push(incremental.write(&name, piece));
            commit.extend(paths.last().cloned());
            if random.random_bool(0.2) {
                commit.push(incremental.write(format!("{number}/rotated.jsonl.1"), piece));
            }
            if random.random_bool(0.5) || number + 1 == pieces.len() {
                incremental.ingest(&std::mem::take(&mut commit));
            }
        }
        let tables = incremental.tables();

        let fresh = Lake::new();
        let summary = fresh.ingest(&paths);
        assert_eq!(
            (summary.rejected, summary.first_unread),
            (0, None),
            "seed {seed}"
        );
        assert_true(&fresh, &world, &format!("seed {seed}"));
        assert_same(&fresh.tables(), &tables, &format!("seed {seed}, fresh"));
        crate::sums::assert_same_calls_in_memory(&fresh, &paths);
        let built = SINKS[seed as usize % SINKS.len()];
        let limits = if overlaps { TINY } else { Default::default() };
        let temporary = Lake::temporary(&paths, built, limits);
        assert_same(
            &tables,
            &temporary.only(built),
            &format!("seed {seed}, {built:?}"),
        );
        incremental.rebuild();
        assert_same(
            &incremental.tables(),
            &tables,
            &format!("seed {seed}, rebuilt"),
        );

        let figures = |lake: &Lake| {
            let mut tables = lake.tables();
            tables.retain(|table, _| ["usage", "failed_calls", "tool_calls"].contains(table));
            (
                tables,
                [
lake.select("runs", "run_id, key, labels, status, started_at, ended_at, calls, total_tokens, cost_usd"),
lake.select("documents", "doc_id, format, key, labels, run_id, record_type, created_at"),
],
            )
        };
        let (calls, others) = figures(&fresh);
        // The older half of the records, or all.
        let mut times: Vec<Value> = fresh
            .rows("documents")
            .iter()
            .map(|row| row["created_at"].clone())
            .collect();
        times.sort_by_key(Value::to_string);
        let middle = times[times.len() / 2]
            .as_str()
            .map(|time| chrono::DateTime::parse_from_rfc3339(time).unwrap());
        fresh.prune(
            middle
                .filter(|_| seed % 3 > 0)
                .map_or(THE_END, |time| time.timestamp()),
        );
        fresh.rebuild();
        assert_same(&figures(&fresh).0, &calls, &format!("seed {seed}, pruned"));
        assert_eq!(figures(&fresh).1, others, "seed {seed}, pruned");

        paths.reverse();
        let reversed = Lake::with_limits(TINY);
        reversed.ingest(&paths);
        assert_true(&reversed, &world, &format!("seed {seed}, reversed"));
        // A record that two files hold keeps the key, context and position of the first.
        if !overlaps {
            assert_same(
                &without_positions(reversed.tables()),
                &without_positions(tables),
                &format!("seed {seed}, reversed"),
            );
        }
    }
}

/// Makes a test of each format's scene, and one of them all together.
macro_rules! scene_tests {
    ($($format:ident),*) => {
        $(
            #[test]
            fn $format() {
                holds_for(&[formats::$format::scene::write, formats::$format::scene::write]);
            }
        )*

        #[test]
        fn all_in_one_store() {
            holds_for(&[$(formats::$format::scene::write),*]);
        }
    };
}

runlake_formats::with_format_modules!(scene_tests);
