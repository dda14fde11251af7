//! Every operation that changes a store, with each storage call failing in turn and with the power cut at each point.
#![cfg(unix)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use arrow::util::display::array_value_to_string;
use runlake_core::ops::erase::{Target, erase};
use runlake_core::source::Input;
use runlake_formats::id::Id;
use runlake_formats::rows::Document;
use runlake_store::parquet::Source;
use runlake_store::schema::{Stored, Table};
use runlake_store::storage::{Local, Step};
use runlake_store::{Result, Store};
use tempfile::TempDir;

use crate::lake::{fixture, ingest_input, scratch_folder};

type Operation = fn(&Store) -> Result<()>;
/// The files of a store, by their paths inside it.
type Image = BTreeMap<PathBuf, Vec<u8>>;

fn ingest_call(store: &Store, session: &str, call: u32, output: u32) -> Result<()> {
    let usage = format!(
        r#"{{"id":"m{call}","role":"assistant","content":"text","usage":{{"output_tokens":{output}}}}}"#
    );
    let line = format!(
        r#"{{"type":"assistant","sessionId":"{session}","uuid":"{call}-{output}","requestId":"r","message":{usage}}}"#
    );
    ingest_input(
        store,
        Input::stream("log", line.as_bytes()),
        &Default::default(),
    )
    .map(drop)
}

/// The ingest raises a stored call, and is the one after which a merge is due.
const OPERATIONS: [(&str, Operation); 8] = [
    ("restore", |store| {
        // A restore that has committed is refused the second time, even if it could not report that.
        if store.view()?.count(Table::Documents) > 0 {
            return Ok(());
        }
        let export = runlake_core::manifest::Exported::open(&fixture("v2/export"))?;
        runlake_core::ops::restore::restore(store, &export, &runlake_core::Progress::default())
            .map(drop)
    }),
    ("rebuild", |store| {
        runlake_core::ops::rebuild::rebuild(store, &Default::default()).map(drop)
    }),
    ("label", |store| {
        let labels = BTreeMap::from([("team".into(), "maps".into())]);
        runlake_core::ops::label::set(
            store,
            &documents_of(store, "kept")?,
            &labels,
            &runlake_core::Progress::default(),
        )
    }),
    ("prune", |store| {
        runlake_core::ops::prune::prune(store, chrono::DateTime::<chrono::Utc>::MAX_UTC, false)
            .map(drop)
    }),
    ("migrate", |store| {
        runlake_core::ops::migrate::migrate(store, &runlake_core::Progress::default())
    }),
    ("ingest", |store| ingest_call(store, "kept", 1, 99)),
    ("compact", |store| store.compact(true).map(drop)),
    ("erase", |store| {
        let target = Target {
            ids: documents_of(store, "gone")?,
            ..Target::default()
        };
        erase(store, &target, false).map(drop)
    }),
];

fn operation(name: &str) -> Operation {
    OPERATIONS.iter().find(|(own, _)| *own == name).unwrap().1
}

fn documents_of(store: &Store, key: &str) -> Result<foldhash::HashSet<Id>> {
    let view = store.view()?;
    let mut ids = foldhash::HashSet::default();
    for file in view.state.files_of(Table::Documents) {
        let batch = view.source(file)?.row_group(0, None)?;
        let documents = Document::decode(&batch)?;
        let of_key = documents
            .iter()
            .filter(|row| row.key.as_deref() == Some(key));
        ids.extend(of_key.map(|row| row.doc_id));
    }
    Ok(ids)
}

fn open(folder: &Path) -> Store {
    Store::at(Arc::new(Local::new(folder.into())))
}

/// The store that the operation of that name starts from.
fn prepared(name: &str) -> TempDir {
    let folder = scratch_folder();
    if name == "migrate" {
        let old = fixture("v1/store");
        for entry in walkdir::WalkDir::new(&old).into_iter().map(Result::unwrap) {
            let copy = folder.path().join(entry.path().strip_prefix(&old).unwrap());
            if entry.file_type().is_dir() {
                fs::create_dir_all(copy).unwrap();
            } else {
                fs::copy(entry.path(), copy).unwrap();
            }
        }
        return folder;
    }
    let store = open(folder.path());
    store.create().unwrap();
    if name == "restore" {
        // The disk of the power cuts knows only the folders that are there at the start.
        fs::create_dir(folder.path().join("data")).unwrap();
        return folder;
    }
    for (session, call) in [("kept", 1), ("gone", 2), ("kept", 3)] {
        ingest_call(&store, session, call, 5).unwrap();
    }
    if name == "rebuild" {
        fs::write(
            folder.path().join("settings.toml"),
            "[labels]\nkind = '/type'",
        )
        .unwrap();
    }
    folder
}

/// Every row of a store that passes `verify`.
fn rows(folder: &Path) -> Vec<String> {
    let view = runlake_core::ops::verify::verify(&open(folder))
        .and_then(|_| open(folder).view())
        .unwrap();
    let mut rows = Vec::new();
    for file in view
        .state
        .files
        .iter()
        .filter(|file| file.table != Table::Index)
    {
        for mut batch in Source::sealed(view.files.open(&file.name).unwrap())
            .unwrap()
            .scan(None)
            .map(Result::unwrap)
        {
            for clock in ["ingested_at", "pruned_at"] {
                if let Ok(column) = batch.schema().index_of(clock) {
                    batch.remove_column(column);
                }
            }
            let cells = |row| {
                batch
                    .columns()
                    .iter()
                    .map(|column| array_value_to_string(column, row).unwrap())
                    .collect::<Vec<_>>()
            };
            rows.extend((0..batch.num_rows()).map(|row| cells(row).join("|")));
        }
    }
    rows.sort();
    rows
}

/// The rows before and after an operation that nothing disturbs.
fn outcomes(name: &str, operation: Operation) -> [Vec<String>; 2] {
    let folder = prepared(name);
    let before = rows(folder.path());
    operation(&open(folder.path())).unwrap();
    [before, rows(folder.path())]
}

/// The store is as before or as after, as after if success was reported, and a retry finishes the job.
fn check(
    folder: &Path,
    operation: Operation,
    [before, after]: &[Vec<String>; 2],
    reported: bool,
    when: &str,
) {
    let found = rows(folder);
    assert!(
        found == *after || (found == *before && !reported),
        "{when}: {found:#?}"
    );
    operation(&open(folder)).unwrap();
    assert_eq!(rows(folder), *after, "{when}, retried");
    if when.starts_with("erase") || when.starts_with("prune") {
        assert_eq!(
            fs::read_dir(folder.join("data")).unwrap().count(),
            open(folder).view().unwrap().state.files.len(),
            "{when}"
        );
    }
}

fn any_storage_call_may_fail(name: &str) {
    let operation = operation(name);
    let outcomes = outcomes(name, operation);
    // One call fails, or that one and all after it, as on a full disk.
    for lasting in [false, true] {
        for failing in 0.. {
            let folder = prepared(name);
            let calls = Arc::new(AtomicUsize::new(0));
            let counter = calls.clone();
            let storage = Local::watched(folder.path().into(), move |_, _| {
                match counter.fetch_add(1, Ordering::SeqCst) {
                    call if call == failing || (lasting && call > failing) => {
                        Err(std::io::ErrorKind::StorageFull.into())
                    }
                    _ => Ok(()),
                }
            });
            let outcome = operation(&Store::at(Arc::new(storage)));
            assert!(
                outcome
                    .as_ref()
                    .err()
                    .is_none_or(|error| error.to_string().contains("cannot write")),
                "{outcome:?}"
            );
            check(
                folder.path(),
                operation,
                &outcomes,
                outcome.is_ok(),
                &format!("{name}, call {failing}"),
            );
            if calls.load(Ordering::SeqCst) <= failing {
                assert!(failing > 15, "{name} made only {failing} calls");
                break;
            }
        }
    }
}

/// What a disk is sure to hold: each folder's names, and each file's bytes, as of its last sync.
#[derive(Default)]
struct Disk {
    root: PathBuf,
    names: BTreeMap<PathBuf, Vec<(PathBuf, u64)>>,
    bytes: BTreeMap<u64, Vec<u8>>,
    /// An open file's inode number is not given to another.
    held: Vec<File>,
    crashes: BTreeSet<Image>,
}

impl Disk {
    fn list(&self, folder: &Path) -> Vec<(PathBuf, u64)> {
        let entries = fs::read_dir(folder)
            .unwrap()
            .flatten()
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
        entries
            .filter(|(_, metadata)| metadata.is_file())
            .map(|(path, metadata)| (path, metadata.ino()))
            .collect()
    }

    fn sync(&mut self, path: &Path) {
        if path.is_dir() {
            let names = self.list(path);
            self.held
                .extend(names.iter().filter_map(|(path, _)| File::open(path).ok()));
            self.names.insert(path.into(), names);
        } else {
            self.held.push(File::open(path).unwrap());
            self.bytes
                .insert(path.metadata().unwrap().ino(), fs::read(path).unwrap());
        }
    }

    /// What a power cut could leave now: unsynced bytes are lost, and each folder's unsynced names may or may not be.
    fn images(&self) -> BTreeSet<Image> {
        let image = |lucky: usize| {
            let folders = self.names.iter().enumerate();
            let names = folders.flat_map(|(bit, (folder, synced))| {
                if lucky >> bit & 1 == 1 {
                    self.list(folder)
                } else {
                    synced.clone()
                }
            });
            let file = |(path, inode): (PathBuf, u64)| {
                (
                    path.strip_prefix(&self.root).unwrap().into(),
                    self.bytes.get(&inode).cloned().unwrap_or_default(),
                )
            };
            names.map(file).collect()
        };
        (0..1 << self.names.len()).map(image).collect()
    }
}

fn the_power_may_fail_at_any_point(name: &str) {
    let operation = operation(name);
    let outcomes = outcomes(name, operation);
    let folder = prepared(name);
    let mut disk = Disk {
        root: folder.path().into(),
        ..Disk::default()
    };
    walkdir::WalkDir::new(folder.path())
        .into_iter()
        .for_each(|entry| disk.sync(entry.unwrap().path()));
    let disk = Arc::new(Mutex::new(disk));
    let watched = disk.clone();
    let storage = Local::watched(folder.path().into(), move |step, path| {
        let mut disk = watched.lock().unwrap();
        let images = disk.images();
        disk.crashes.extend(images);
        (step == Step::Sync).then(|| disk.sync(path));
        Ok(())
    });
    operation(&Store::at(Arc::new(storage))).unwrap();

    let disk = disk.lock().unwrap();
    assert!(disk.crashes.len() > 10);
    let during = disk.crashes.iter().map(|image| (image.clone(), false));
    let reported = disk.images();
    for (image, reported) in during.chain(reported.into_iter().map(|image| (image, true))) {
        let after = scratch_folder();
        for (path, bytes) in image
            .iter()
            .map(|(path, bytes)| (after.path().join(path), bytes))
        {
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, bytes))
                .unwrap();
        }
        check(
            after.path(),
            operation,
            &outcomes,
            reported,
            &format!("{name}, leaving {:#?}", image.keys()),
        );
    }
}

/// Makes both tests for each operation, so that they share the cores.
macro_rules! fault_tests {
    ($($operation:ident),*) => {
        const _: () = assert!([$(stringify!($operation)),*].len() == OPERATIONS.len());

        $(mod $operation {
            #[test]
            fn any_storage_call_may_fail() {
                super::any_storage_call_may_fail(stringify!($operation));
            }

            #[test]
            fn the_power_may_fail_at_any_point() {
                super::the_power_may_fail_at_any_point(stringify!($operation));
            }
        })*
    };
}

fault_tests!(
    restore, rebuild, label, prune, migrate, ingest, compact, erase
);
