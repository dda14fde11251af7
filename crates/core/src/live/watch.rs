//! Following files and folders.
//!
//! The system's events only say when to look. What is read is decided by comparing all the files
//! with the last look, so a lost event, a rotation or a new folder needs no care of its own.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use indexmap::IndexSet;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use runlake_formats::id::Id;
use runlake_store::storage::as_url;
use runlake_store::{Error, ErrorKind, Result, Store};
use tokio_util::sync::CancellationToken;

use crate::ops::ingest::{IngestOptions, add};
use crate::ops::upkeep::Upkeep;
use crate::source::{Found, Input, agent_paths, export_at, file_stem, identity};
use crate::write::IngestSummary;

/// The least time between two looks.
const REST: Duration = Duration::from_millis(100);
/// The longest. Network disks, buckets and the targets of links send no events.
const POLL: Duration = Duration::from_secs(30);
/// The longest while something is amiss.
const RETRY: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq, Hash)]
enum Root {
    Folder(PathBuf),
    /// A file, along with the copies that rotation leaves beside it.
    File(PathBuf),
    Bucket(String),
}

/// Ingests what lies under `paths` and whatever is added to it, until `options.stop`. `report` is told the
/// outcome of each round. A round that fails is tried again, unless it is the first.
pub fn watch(
    open: impl FnOnce() -> Result<Store>,
    paths: &[impl AsRef<Path>],
    options: &IngestOptions,
    mut report: impl FnMut(Result<IngestSummary>),
) -> Result<()> {
    let mut roots = paths
        .iter()
        .map(|path| Root::new(path.as_ref()))
        .collect::<Result<IndexSet<_>>>()?;
    let store = open()?;
    let upkeep = Upkeep::start(&store);
    let mut events = Events::new();
    let mut read = HashSet::<Id>::default();
    let mut failing = HashSet::<String>::default();
    let mut is_first = true;
    while !options.stop.is_cancelled() {
        if options.watches_agents {
            let agents = agent_paths()
                .into_iter()
                .filter_map(|found| Root::new(&found.path).ok());
            roots.extend(agents);
        }
        let mut is_well = events.follow(&roots);
        let started = Instant::now();
        let mut found = look(&roots);
        found.is_watched = true;
        // With many files, looking takes a fifth of a core at most.
        let rest = REST.max(4 * started.elapsed());
        let present: HashSet<Id> = found
            .inputs
            .iter()
            .filter_map(|input| input.fingerprint)
            .collect();
        // A file without a fingerprint has only just changed, and may do so again unseen.
        is_well &= found.inputs.iter().all(|input| input.fingerprint.is_some());
        found
            .inputs
            .retain(|input| input.fingerprint.is_none_or(|id| !read.contains(&id)));
        let fingerprints: Vec<_> = found
            .inputs
            .iter()
            .map(|input| (input.source.clone(), input.fingerprint))
            .collect();
        if is_first || !found.inputs.is_empty() || !found.failures.is_empty() {
            match add(&store, found, options) {
                Ok(mut summary) => {
                    read = present;
                    let failed: HashSet<String> = summary
                        .failures
                        .iter()
                        .map(|failure| failure.source.clone())
                        .collect();
                    for (_, fingerprint) in fingerprints
                        .iter()
                        .filter(|(source, _)| failed.contains(source))
                    {
                        read.remove(&fingerprint.unwrap_or_default());
                    }
                    // A file that was rotated away is found under its new name.
                    summary.failures.retain(|failure| {
                        failure.error.kind() != ErrorKind::NotFound
                            && !failing.contains(&failure.source)
                    });
                    failing = failed;
                    report(Ok(summary));
                }
                Err(error) if is_first || error.kind() == ErrorKind::Cancelled => {
                    return Err(error);
                }
                Err(error) => {
                    report(Err(error));
                    is_well = false;
                    sleep(RETRY, &options.stop, None);
                }
            }
            upkeep.ask();
        }
        is_first = false;
        sleep(rest, &options.stop, None);
        sleep(
            if is_well { POLL } else { RETRY },
            &options.stop,
            Some(&events.heard),
        );
    }
    Ok(())
}

/// Waits for `time`, a stop or an event, whichever comes first.
fn sleep(time: Duration, stop: &CancellationToken, events: Option<&Receiver<()>>) {
    let until = Instant::now() + time;
    while !stop.is_cancelled() && Instant::now() < until {
        if events.is_some_and(|events| events.try_recv().is_ok()) {
            return;
        }
        std::thread::sleep(REST);
    }
}

impl Root {
    fn new(path: &Path) -> Result<Self> {
        let refuse = |what| {
            Err(Error::invalid(format!(
                "{} is {what}; ingest it without --watch",
                path.display()
            )))
        };
        if path == Path::new("-") {
            return refuse("a pipe, which is committed as it comes");
        }
        if export_at(path)?.is_some() {
            return refuse("an export");
        }
        if let Some(url) = as_url(path) {
            return Ok(Self::Bucket(url.into()));
        }
        let unreadable = |error| Error::io("read", path.display(), error);
        let metadata = path.metadata().map_err(unreadable)?;
        let absolute = std::path::absolute(path).map_err(unreadable)?;
        if metadata.is_dir() {
            Ok(Self::Folder(absolute))
        } else if metadata.is_file() {
            Ok(Self::File(absolute))
        } else {
            refuse("a pipe, which is committed as it comes")
        }
    }
}

/// All that lies under `roots` now.
fn look(roots: &IndexSet<Root>) -> Found<'static> {
    let mut found = Found::default();
    let mut seen = HashSet::default();
    for root in roots {
        match root {
            Root::Folder(folder) => _ = found.add_folder(folder, &mut seen),
            Root::Bucket(url) => {
                if let Err(error) = found.add_objects(url) {
                    found.failures.push(crate::source::Failure {
                        source: url.clone(),
                        error,
                    });
                }
            }
            Root::File(file) => {
                let beside = file
                    .parent()
                    .and_then(|folder| folder.read_dir().ok())
                    .into_iter()
                    .flatten();
                let copies = beside
                    .filter_map(|entry| Some(entry.ok()?.path()))
                    .filter(|path| is_rotated(path, file));
                for path in copies.chain([file.clone()]) {
                    if let Ok(metadata) = path.metadata()
                        && metadata.is_file()
                        && seen.insert(identity(&path, &metadata))
                    {
                        found.inputs.push(Input::file(path, &metadata));
                    }
                }
            }
        }
    }
    found
}

/// Whether `path` is named as rotation names the copies of `file`: `a.jsonl.1`, `a.jsonl-20260720.gz` or `a-2026-07-20T10.jsonl`.
fn is_rotated(path: &Path, file: &Path) -> bool {
    let [name, live] =
        [path, file].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    let digits_after = |start: &str| {
        let rest = name
            .strip_prefix(start)
            .and_then(|rest| rest.strip_prefix(['.', '-', '_']));
        rest.unwrap_or_default()
            .bytes()
            .take_while(|byte| byte.is_ascii_digit() || *byte == b'-')
            .count()
    };
    let stem = file_stem(&live);
    digits_after(&live) > 0
        || (digits_after(stem) >= "20260720".len() && name.contains(&live[stem.len()..]))
}

struct Events {
    watcher: Option<RecommendedWatcher>,
    heard: Receiver<()>,
    /// The folders that are followed. One that is deleted and made again is another.
    followed: HashSet<Id>,
}

impl Events {
    fn new() -> Self {
        let (hear, heard) = sync_channel(1);
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Our own reading makes events too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                hear.try_send(()).ok();
            }
        });
        Self {
            watcher: watcher.ok(),
            heard,
            followed: HashSet::default(),
        }
    }

    /// Returns whether all the local `roots` send events.
    fn follow(&mut self, roots: &IndexSet<Root>) -> bool {
        let mut is_complete = true;
        let earlier = std::mem::take(&mut self.followed);
        for root in roots {
            let (folder, mode) = match root {
                Root::Folder(folder) => (folder.as_path(), RecursiveMode::Recursive),
                Root::File(file) => (file.parent().unwrap_or(file), RecursiveMode::NonRecursive),
                Root::Bucket(_) => continue,
            };
            // A new folder may get the number of the one that it replaces.
            let id = folder.metadata().ok().map(|metadata| {
                identity(folder, &metadata).and(format!("{:?} {mode:?}", metadata.created().ok()))
            });
            let mut start = || {
                self.watcher
                    .as_mut()
                    .is_some_and(|watcher| watcher.watch(folder, mode).is_ok())
            };
            let followed = id.filter(|id| earlier.contains(id) || start());
            is_complete &= followed.is_some();
            self.followed.extend(followed);
        }
        is_complete
    }
}
