//! The law of growth: the work of a commit follows what it adds, and not what the store already has.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use runlake_store::Result;
use runlake_store::schema::Table;
use runlake_store::storage::{Guard, Lock, Scratch, Storage};

use crate::lake::*;
use crate::records::*;

/// A storage that notes which files of tables are read.
#[derive(Debug)]
struct Watched {
    inner: Arc<dyn Storage>,
    read: Mutex<BTreeSet<String>>,
}

impl Storage for Watched {
    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        if name.ends_with(".parquet") {
            self.read.lock().unwrap().insert(name.into());
        }
        self.inner.read(name, range)
    }

    fn locate(&self, name: &str) -> String {
        self.inner.locate(name)
    }

    fn is_local(&self) -> bool {
        self.inner.is_local()
    }

    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.inner.write(name, parts)
    }

    fn settle(&self, folder: &str) -> Result<()> {
        self.inner.settle(folder)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.inner.create(name, bytes)
    }

    fn replace(&self, name: &str, bytes: Bytes, durable: bool) -> Result<()> {
        self.inner.replace(name, bytes, durable)
    }

    fn scratch(&self) -> Result<Scratch> {
        self.inner.scratch()
    }

    fn install(&self, name: &str, scratch: Scratch) -> Result<()> {
        self.inner.install(name, scratch)
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.inner.list(folder)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.inner.delete(name)
    }

    fn lock(&self, name: &str, lock: Lock) -> Option<Guard> {
        self.inner.lock(name, lock)
    }
}

/// With files this small, their number stands for the number of rows.
fn limits() -> Limits {
    Limits::default().with_rows_per_file(32)
}

/// The files that are read to add one more call to a store that has `calls` of them. `records` gives those of a call,
/// and each log begins with `head`.
fn files_read(calls: usize, head: &[Value], records: fn(usize) -> Vec<Value>) -> usize {
    let lake = Lake::with_limits(limits());
    let log = |calls: Range<usize>| lines(head) + &lines(&Vec::from_iter(calls.flat_map(records)));
    lake.add_bytes("old.jsonl", log(0..calls));
    let view = lake.store.view().unwrap();
    assert!(view.state.files_of(Table::Usage).len() >= calls / 32);
    let path = lake.write("new.jsonl", log(calls..calls + 1));

    // Another store has none of the first one's files open.
    let watched = Arc::new(Watched {
        inner: lake.store.files.storage.clone(),
        read: Mutex::default(),
    });
    let store = store_on(watched.clone(), limits());
    let summary = build_tables(&store, &[path], &Table::PUBLIC).unwrap();
    assert_eq!((summary.calls, lake.count("usage")), (1, calls as u64 + 1));
    watched.read.lock().unwrap().len()
}

/// The larger store has some 30 files for each table, so reading any table whole breaks the bound.
#[track_caller]
fn assert_no_growth(head: &[Value], records: fn(usize) -> Vec<Value>) {
    let [small, large] = [100, 1_000].map(|calls| files_read(calls, head, records));
    assert!(
        small > 0 && large <= small + 5,
        "one call read {small} files of a small store, and {large} of a large one"
    );
}

#[test]
fn a_span_does_not_read_its_whole_trace() {
    assert_no_growth(&[span("01", "", json!({}))], |call| {
        let fields =
            json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": call + 1});
        let step = format!("a{call:04}");
        vec![
            span(&step, "01", json!({})),
            span(&format!("b{call:04}"), &step, fields),
        ]
    });
}

#[test]
fn a_reply_does_not_read_its_whole_session() {
    assert_no_growth(&[], |call| {
        vec![claude("s", call, MORNING + 60 * call as i64, 1, "text")]
    });
}

#[test]
fn a_token_count_does_not_read_its_whole_thread() {
    let head =
        json!({"timestamp": time(MORNING), "type": "session_meta", "payload": {"id": "thread"}});
    assert_no_growth(&[head], |call| {
        let usage = |calls: usize| json!({"input_tokens": 100 * calls, "output_tokens": calls, "total_tokens": 101 * calls});
        let info = json!({"total_token_usage": usage(call + 1), "last_token_usage": usage(1)});
        vec![
            json!({"timestamp": time(MORNING + 60 * call as i64), "type": "event_msg",
            "payload": {"type": "token_count", "info": info}}),
        ]
    });
}
