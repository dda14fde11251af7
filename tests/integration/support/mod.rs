//! A scratch folder with a store, and the real binary run in it.

pub mod http;
#[path = "../../../crates/core/tests/core/records.rs"]
#[allow(dead_code, reason = "the tests of runlake-core share this file")]
pub mod records;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
pub use serde_json::{Value, json};

pub const TABLES: [&str; 8] = [
    "documents",
    "usage",
    "failed_calls",
    "messages",
    "tool_calls",
    "runs",
    "memory",
    "rejects",
];

/// Each table's rows, in a fixed order.
pub type Tables = BTreeMap<&'static str, Vec<Value>>;

/// Declares tests that run on a local store and, ignored by default, on S3.
macro_rules! on_disk_and_s3 {
    ($(fn $name:ident($lake:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn check($lake: &Lake) $body

            #[test]
            fn on_disk() {
                check(&Lake::new());
            }

            #[test]
            #[ignore = "needs an S3 server"]
            fn on_s3() {
                check(&Lake::on_s3());
            }
        }
    )*};
}

/// A path in the repository.
pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

/// Every file below `folder`, in order.
pub fn files(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.path().display().to_string())
        .collect()
}

/// Every file below `folder`, with its content.
pub fn contents(folder: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let read = |path: String| (path.clone(), std::fs::read(path).unwrap());
    files(folder).into_iter().map(read).collect()
}

pub fn parquet(path: &str) -> Vec<RecordBatch> {
    let reader =
        ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
    reader.build().unwrap().map(Result::unwrap).collect()
}

/// The files below `folder` that hold `text`, as they are or once their Parquet is decoded.
pub fn holders(folder: impl AsRef<Path>, text: &str) -> Vec<String> {
    let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let in_batch = |batch: &RecordBatch| {
        batch.columns().iter().any(|column| {
            let data = column.to_data();
            // The texts of a list are in its child.
            let arrays = [&data].into_iter().chain(data.child_data());
            arrays
                .flat_map(|array| array.buffers())
                .any(|buffer| holds(buffer))
        })
    };
    let in_file = |path: &String| {
        holds(&std::fs::read(path).unwrap())
            || ((path.ends_with(".parquet") || path.ends_with(".costs"))
                && parquet(path).iter().any(in_batch))
    };
    files(folder).into_iter().filter(in_file).collect()
}

pub fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_cached_key(Value::to_string);
    rows
}

/// Like `assert_eq`, but shows only the rows that differ.
#[track_caller]
pub fn assert_same(found: &Tables, expected: &Tables, when: &str) {
    for (table, expected) in expected {
        let only = |a: &[Value], b: &[Value]| {
            json!(
                a.iter()
                    .filter(|row| !b.contains(row))
                    .take(3)
                    .collect::<Vec<_>>()
            )
        };
        let found = &found[table];
        assert!(
            found == expected,
            "{when}: {table} has {} and lacks {}",
            only(found, expected),
            only(expected, found)
        );
    }
}

/// `tables` without what goes to the first arrival.
pub fn without_provenance(mut tables: Tables) -> Tables {
    for (table, rows) in &mut tables {
        let is_provenance = |column: &str| match *table {
            "documents" | "rejects" => [
                "source",
                "ingested_at",
                "logged_at",
                "position",
                "line",
                "log",
                "context",
            ]
            .contains(&column),
            _ => false,
        };
        rows.iter_mut().for_each(|row| {
            row.as_object_mut()
                .unwrap()
                .retain(|column, _| !is_provenance(column))
        });
        *rows = sorted(std::mem::take(rows));
    }
    tables
}

pub struct Lake {
    folder: tempfile::TempDir,
    pub store: String,
    pub environment: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Output {
    /// Checks the exit status, and that standard error has `words`.
    #[track_caller]
    pub fn ends(self, status: i32, words: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(words),
            "expected {status}, {words:?}: {self:#?}"
        );
        self
    }
}

/// A process that ends with its test.
pub struct Running(pub Child);

impl Running {
    pub fn first_line(&mut self) -> String {
        BufReader::new(self.0.stdout.as_mut().unwrap())
            .lines()
            .next()
            .expect("the process ended")
            .unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.0.id());
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn finish(mut self) -> Output {
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        let stderr = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        Output {
            status: self.0.wait().unwrap().code(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The loopback port of the S3 server that `.ci/run` starts.
pub fn s3_port() -> u16 {
    std::env::var("RUNLAKE_TEST_S3_PORT")
        .expect("RUNLAKE_TEST_S3_PORT is not set; see .ci/run")
        .parse()
        .unwrap()
}

impl Lake {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            store: folder.path().join("store").display().to_string(),
            folder,
            environment: Vec::new(),
        }
    }

    pub fn with(paths: &[&str]) -> Self {
        let lake = Self::new();
        lake.ingest(paths);
        lake
    }

    pub fn on_s3() -> Self {
        Self::on_s3_at(s3_port())
    }

    pub fn on_s3_at(port: u16) -> Self {
        let environment = vec![
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{port}")),
            ("AWS_ACCESS_KEY_ID", "dummy-key".into()),
            ("AWS_SECRET_ACCESS_KEY", "dummy-secret".into()),
        ];
        Self {
            store: format!("s3://runlake/{:016x}", rand::random::<u64>()),
            environment,
            ..Self::new()
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn write_lines(&self, name: &str, records: impl IntoIterator<Item = Value>) -> &Self {
        self.write(
            name,
            records
                .into_iter()
                .map(|record| format!("{record}\n"))
                .collect::<String>(),
        )
    }

    /// `program`, in the scratch folder and with nothing of the caller's environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("RUNLAKE_STORE", &self.store)
            .envs(self.environment.iter().cloned());
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_runlake"));
        command.args(arguments);
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running(self.command(arguments).spawn().unwrap())
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs with a limit on the size of files, in blocks, past which writes fail as on a full disk.
    #[cfg(unix)]
    pub fn run_limited(&self, blocks: u32, arguments: &[&str]) -> Output {
        let script = format!("ulimit -f {blocks}; exec \"$0\" \"$@\"");
        self.program("/bin/sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_runlake")])
            .args(arguments)
            .output()
            .unwrap()
            .into()
    }

    /// Runs, in a shell, the command that a note of `output` advises and that starts with `words`.
    #[cfg(unix)]
    #[track_caller]
    pub fn follow_advice(&self, output: &Output, words: &str) {
        let mut quoted = output.stderr.split('`');
        let advice = quoted.find(|text| text.starts_with(words));
        let advice = advice.unwrap_or_else(|| panic!("no `{words}` in {output:#?}"));
        let script = advice.replacen("runlake", "\"$0\"", 1);
        let mut shell = self.program("/bin/sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_runlake")]);
        Output::from(shell.output().unwrap()).ends(0, "");
    }

    /// Copies a folder of the repository to `name`.
    pub fn copy(&self, folder: &str, name: &str) -> &Self {
        let folder = project(folder);
        for file in files(&folder) {
            self.write(
                &file.replacen(&folder, name, 1),
                std::fs::read(&file).unwrap(),
            );
        }
        self
    }

    /// The cost of all calls, in dollars.
    #[track_caller]
    pub fn cost(&self) -> f64 {
        self.csv("SELECT sum(cost_usd) FROM usage").parse().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).ends(0, "").stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        parse(&self.ok(&[&["--format", "json"], arguments].concat()))
    }

    #[track_caller]
    pub fn ingest(&self, arguments: &[&str]) -> Value {
        self.json(&[&["ingest"], arguments].concat())
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<Value> {
        self.json(&["sql", query]).as_array().unwrap().clone()
    }

    /// The result as CSV without its header, with `;` between the rows.
    #[track_caller]
    pub fn csv(&self, query: &str) -> String {
        self.ok(&["--format", "csv", "sql", query])
            .lines()
            .skip(1)
            .collect::<Vec<_>>()
            .join(";")
    }

    /// The number of calls and their tokens.
    #[track_caller]
    pub fn totals(&self) -> String {
        self.csv("SELECT count(*), sum(total_tokens) FROM usage")
    }

    #[track_caller]
    pub fn tables(&self) -> Tables {
        TABLES
            .into_iter()
            .map(|table| (table, sorted(self.rows(&format!("SELECT * FROM {table}")))))
            .collect()
    }
}

/// The files of `queries/`.
pub fn queries() -> Vec<String> {
    let mut queries = files(project("queries"));
    queries.retain(|query| !query.contains("with_table"));
    assert!(queries.len() >= 10);
    queries
}

/// The input files of a corpus folder or of a case.
pub fn inputs(folder: &str) -> Vec<String> {
    let is_input = |path: &String| !path.contains("/expected") && !path.contains("/special/");
    files(project(&format!("tests/fixtures/{folder}")))
        .into_iter()
        .filter(is_input)
        .collect()
}

pub fn strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}
