//! Finding the files to read under the paths that the user named.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_store::storage::{self, Bucket, JOURNAL, MANIFEST, MARKER, MARKER_TEXT, as_url};
use runlake_store::{Error, Result};
use walkdir::WalkDir;

use super::input::{Content, Input, identity};
use super::names::{self, Condition};

/// The marker's name is not enough: on a disk that ignores case, the program itself has it.
fn is_store(folder: &Path) -> bool {
    let marker = folder.join(MARKER);
    let mut start = [0; MARKER_TEXT.len()];
    marker.is_file()
        && std::fs::File::open(marker)
            .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start))
            .is_ok()
        && start == MARKER_TEXT.as_bytes()
}

/// A file or folder that could not be read, or not to its end.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Failure {
    /// Its path or URL.
    pub source: String,
    /// What went wrong.
    pub error: Error,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.error.fmt(f)
    }
}

/// What lies under the named paths.
#[derive(Default)]
pub struct Found<'a> {
    pub inputs: Vec<Input<'a>>,
    /// Exports that were named themselves, to be merged.
    pub exports: Vec<PathBuf>,
    /// The folders that were named, each as the sources of its files begin.
    pub folders: Vec<String>,
    /// Files in a folder that are not named like logs, and stores or exports inside it.
    pub passed_over: Vec<String>,
    /// Files and folders that could not be looked at.
    pub failures: Vec<Failure>,
    /// The paths are followed, and will be looked at again and again.
    pub is_watched: bool,
}

pub fn discover<'a>(paths: &[impl AsRef<Path>]) -> Result<Found<'a>> {
    let mut found = Found::default();
    let mut seen = HashSet::default();
    for path in paths.iter().map(AsRef::as_ref) {
        let before = (
            found.inputs.len() + found.exports.len(),
            found.passed_over.len(),
            found.failures.len(),
        );
        let mut repeats = 0;
        if path == Path::new("-") {
            found
                .inputs
                .push(Input::pipe("stdin", || Ok(Box::new(std::io::stdin()))));
        } else if let Some(export) = export_at(path)? {
            found.exports.push(export.into());
        } else if let Some(url) = as_url(path) {
            found.add_objects(url)?;
        } else {
            let metadata = path
                .metadata()
                .map_err(|error| Error::io("read", path.display(), error))?;
            let absolute = std::path::absolute(path)
                .map_err(|error| Error::io("read", path.display(), error))?;
            if metadata.is_dir() {
                repeats = found.add_folder(&absolute, &mut seen);
            } else {
                found.inputs.push(Input::file(absolute, &metadata));
            }
        }
        if found.inputs.len() + found.exports.len() + repeats == before.0 {
            return Err(Error::not_found(found.failures.get(before.2).map(Failure::to_string).unwrap_or_else(|| {
                format!(
                    "nothing to read in {}: no .json, .jsonl, .ndjson, .log, .pb or .parquet file, and not a runlake export ({} passed over)",
                    path.display(),
                    found.passed_over.len() - before.1
                )
            })));
        }
    }
    Ok(found)
}

/// The export that `path` is, or whose `documents` folder it is.
pub(crate) fn export_at(path: &Path) -> Result<Option<&Path>> {
    for folder in [
        Some(path),
        path.parent().filter(|_| path.ends_with("documents")),
    ]
    .into_iter()
    .flatten()
    {
        if storage::open(folder)?.read(MANIFEST, Some(0..1))?.is_some() {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

impl Found<'_> {
    /// The name and the size of each input, unless it has an export or a stream.
    pub fn file_sizes(&self) -> Option<Vec<(String, u64)>> {
        if !self.exports.is_empty() {
            return None;
        }
        let with_size = |input: &Input| Some((input.source.clone(), input.size?));
        self.inputs.iter().map(with_size).collect()
    }

    /// The folders that were named, whether they hold logs or are exports.
    pub fn named_folders(&self) -> Vec<PathBuf> {
        let of_logs = self.folders.iter().map(PathBuf::from);
        of_logs.chain(self.exports.clone()).collect()
    }

    /// Adds a folder's files and returns how many of them were already found by another path.
    pub(crate) fn add_folder(&mut self, folder: &Path, seen: &mut HashSet<Id>) -> usize {
        self.folders.push(folder.join("").display().to_string());
        let mut repeats = 0;
        let mut walk = WalkDir::new(folder)
            .follow_links(true)
            .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()))
            .into_iter();
        while let Some(entry) = walk.next() {
            let found = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
            let (metadata, path) = match found {
                Ok(found) => found,
                Err(error) => {
                    // A link that loops or leads nowhere holds no records.
                    let dead_link = error
                        .path()
                        .is_some_and(|path| path.is_symlink() && !path.exists());
                    let source = error.path().unwrap_or(folder).display().to_string();
                    if error.loop_ancestor().is_some() || dead_link {
                        self.passed_over.push(source);
                    } else {
                        let error = Error::unavailable(&error).with_source(error);
                        self.failures.push(Failure { source, error });
                    }
                    continue;
                }
            };
            let condition = names::condition(&path.to_string_lossy());
            if metadata.is_dir() {
                // An export that was interrupted may have no manifest yet.
                let is_export = [MANIFEST, JOURNAL]
                    .iter()
                    .any(|name| path.join(name).is_file());
                let ours = is_store(&path) || is_export;
                if ours {
                    self.passed_over.push(path.display().to_string());
                }
                let again = !seen.insert(identity(&path, &metadata));
                repeats += usize::from(again && !ours);
                if ours || again {
                    walk.skip_current_dir();
                }
            } else if let Some(condition) = condition
                && metadata.is_file()
            {
                if seen.insert(identity(&path, &metadata)) {
                    self.inputs.push(Input {
                        condition,
                        ..Input::file(path, &metadata)
                    });
                } else {
                    repeats += 1;
                }
            } else {
                self.passed_over.push(path.display().to_string());
            }
        }
        repeats
    }

    pub(crate) fn add_objects(&mut self, url: &str) -> Result<()> {
        let (bucket, objects) = Bucket::find(url)?;
        self.folders.push(format!("{}/", url.trim_end_matches('/')));
        let parent = |name: &str| {
            name.rsplit_once('/')
                .map_or_else(String::new, |(folder, _)| format!("{folder}/"))
        };
        let marked = |marker: &'static str| {
            let names = objects.iter().map(|object| object.location.as_ref());
            names
                .filter(move |name| name.rsplit('/').next() == Some(marker))
                .map(parent)
        };
        let ours: Vec<String> = [MARKER, MANIFEST, JOURNAL]
            .into_iter()
            .flat_map(marked)
            .collect();
        for object in objects {
            let source = bucket.url_of(object.location.as_ref());
            let is_ours = ours
                .iter()
                .any(|folder| object.location.as_ref().starts_with(folder));
            let condition = if source == url {
                Some(Condition::Always)
            } else {
                names::condition(object.location.as_ref())
            };
            let (Some(condition), false) = (condition, is_ours) else {
                self.passed_over.push(source);
                continue;
            };
            let fingerprint = object.e_tag.as_ref().map(|tag| Id::of(&source).and(tag));
            self.inputs.push(Input {
                source,
                size: Some(object.size),
                fingerprint,
                content: Content::Object(Box::new(bucket.download(object))),
                receipt: None,
                condition,
            });
        }
        Ok(())
    }
}
