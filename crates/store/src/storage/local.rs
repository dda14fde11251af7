//! A folder on a local disk. `object_store` never syncs, so the writes are done here.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{Guard, Lock, Scratch, Storage, system};
use crate::{Error, Result};

/// What scratch files start with. Readers of an export take no notice of such a name.
const SCRATCH_PREFIX: &str = ".runlake-scratch-";

/// One change to the disk, which tests watch and make fail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step<'a> {
    CreateFolder,
    Write,
    Sync,
    /// The path gets the content of this one.
    Link(&'a Path),
    Delete,
}

type Watcher = Box<dyn Fn(Step, &Path) -> io::Result<()> + Send + Sync>;

pub struct Local {
    root: PathBuf,
    watcher: Option<Watcher>,
    /// The permissions of the files that are installed or replaced, where they are not for the owner only.
    mode: Option<u32>,
}

impl std::fmt::Debug for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.root.fmt(f)
    }
}

impl Local {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            watcher: None,
            mode: None,
        }
    }

    /// A folder whose files get the permissions `mode`. Whoever may read them may enter its folders.
    pub fn with_mode(root: PathBuf, mode: u32) -> Self {
        let mut local = Self::new(root);
        local.mode = Some(mode);
        local
    }

    /// Gives the file or folder `name` its permissions.
    pub fn permit(&self, name: &str) -> Result<()> {
        self.writing(name, |path| self.set_mode(path))
    }

    fn set_mode(&self, path: &Path) -> io::Result<()> {
        #[cfg(unix)]
        if let Some(mode) = self.mode {
            use std::os::unix::fs::PermissionsExt;
            let metadata = path.metadata()?;
            // A folder's set-group-id bit is how its files come to belong to the readers' group.
            let wanted = if metadata.is_dir() {
                mode | (mode & 0o444) >> 2 | metadata.permissions().mode() & 0o2000
            } else {
                mode
            };
            if metadata.permissions().mode() & 0o7777 != wanted {
                fs::set_permissions(path, fs::Permissions::from_mode(wanted))?;
            }
        }
        #[cfg(not(unix))]
        let _ = (path, self.mode);
        Ok(())
    }

    /// For tests: `watcher` is told of each step before it is taken, and can make it fail.
    pub fn watched(
        root: PathBuf,
        watcher: impl Fn(Step, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            root,
            watcher: Some(Box::new(watcher)),
            mode: None,
        }
    }

    fn step(&self, step: Step, path: &Path) -> io::Result<()> {
        self.watcher
            .as_ref()
            .map_or(Ok(()), |watcher| watcher(step, path))
    }

    fn sync(&self, file: &File, path: &Path) -> io::Result<()> {
        self.step(Step::Sync, path)?;
        system::sync(file)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let folder = if folder.as_os_str().is_empty() {
            Path::new(".")
        } else {
            folder
        };
        if cfg!(unix) {
            system::unless_refused(self.sync(&File::open(folder)?, folder))
        } else {
            Ok(())
        }
    }

    /// The two flushes of a commit: of all that it refers to, and then of its own name.
    fn publish(
        &self,
        file: NamedTempFile,
        path: &Path,
        link: impl FnOnce(NamedTempFile) -> io::Result<()>,
    ) -> io::Result<()> {
        let handle = file.as_file().try_clone()?;
        self.sync(&handle, file.path())?;
        system::flush_drive(&handle)?;
        self.step(Step::Link(file.path()), path)?;
        link(file)?;
        self.sync_folder(self.folder_of(path, true)?)?;
        system::flush_drive(&handle)
    }

    /// Creates the folder that `path` lies in, and those above it, for the owner only.
    fn folder_of<'p>(&self, path: &'p Path, durable: bool) -> io::Result<&'p Path> {
        let folder = path.parent().unwrap_or(path);
        if !folder.as_os_str().is_empty() && !folder.is_dir() {
            let above = self.folder_of(folder, durable)?;
            self.step(Step::CreateFolder, folder)?;
            let mut builder = DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(folder)?;
            self.set_mode(folder)?;
            if self.mode.is_none() && (folder == self.root || above == self.root) {
                system::keep_to_owner(folder)?;
            }
            if durable {
                self.sync_folder(above)?;
            }
        }
        Ok(folder)
    }

    fn staged(&self, path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let folder = self.folder_of(path, true)?;
        let mut file = tempfile::Builder::new()
            .prefix(&own_scratch_prefix())
            .tempfile_in(folder)?;
        // The folder at the top may be one that others can read.
        if self.mode.is_none() && folder == self.root {
            system::keep_to_owner(file.path())?;
        }
        self.step(Step::Write, file.path())?;
        file.as_file_mut().write_all(bytes)?;
        self.set_mode(file.path())?;
        Ok(file)
    }

    /// `file` under a scratch name beside `path`. Where the system cannot give it one, that is a copy.
    fn named(&self, mut file: File, path: &Path) -> io::Result<NamedTempFile> {
        let linked = tempfile::Builder::new()
            .prefix(&own_scratch_prefix())
            .make_in(self.folder_of(path, true)?, |name| {
                system::give_name(&file, name)
            });
        if let Ok(linked) = linked {
            return Ok(NamedTempFile::from_parts(file, linked.into_temp_path()));
        }
        let mut copy = self.staged(path, &[])?;
        file.rewind()?;
        io::copy(&mut file, copy.as_file_mut())?;
        Ok(copy)
    }

    fn entries(&self, folder: &str) -> Result<Vec<fs::DirEntry>> {
        let path = self.root.join(folder);
        match fs::read_dir(&path).and_then(Iterator::collect) {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            entries => entries.map_err(|error| Error::io("read", path.display(), error)),
        }
    }

    fn writing<T>(&self, name: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.root.join(name);
        work(&path).map_err(|error| {
            Error::io("write", path.display(), error).with_kind(crate::ErrorKind::Unavailable)
        })
    }

    /// For a process that is about to end in the middle of its work.
    pub fn remove_own_scratch_files(&self) -> Result<()> {
        for (name, _) in self.list("")? {
            if name.starts_with(&own_scratch_prefix()) {
                self.delete(&name)?;
            }
        }
        Ok(())
    }

    /// Whether `name` is that of a scratch file, which a process that was killed may leave behind.
    pub fn is_scratch(name: &str) -> bool {
        name.starts_with(SCRATCH_PREFIX)
    }
}

fn own_scratch_prefix() -> String {
    format!("{SCRATCH_PREFIX}{}-", std::process::id())
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Storage for Local {
    fn locate(&self, name: &str) -> String {
        if name.is_empty() {
            self.root.clone()
        } else {
            self.root.join(name)
        }
        .display()
        .to_string()
    }

    fn is_local(&self) -> bool {
        true
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let path = self.root.join(name);
        let read = || {
            let Some(range) = range else {
                return fs::read(&path);
            };
            let mut file = File::open(&path)?;
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        match read() {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(Error::io("read", path.display(), error)),
        }
    }

    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.writing(name, |path| {
            self.folder_of(path, true)?;
            self.step(Step::Write, path)?;
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = options.write(true).create_new(true).open(path)?;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            self.sync(&file, path)
        })
    }

    fn settle(&self, folder: &str) -> Result<()> {
        self.writing(folder, |path| {
            if path.is_dir() {
                self.sync_folder(path)
            } else {
                Ok(())
            }
        })
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.writing(name, |path| {
            let link = |file: NamedTempFile| Ok(file.persist_noclobber(path).map(drop)?);
            match self.publish(self.staged(path, &bytes)?, path, link) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                outcome => outcome.map(|()| true),
            }
        })
    }

    fn replace(&self, name: &str, bytes: Bytes, durable: bool) -> Result<()> {
        self.writing(name, |path| {
            let file = self.staged(path, &bytes)?;
            if durable {
                return self.publish(file, path, |file| system::replace(file, path));
            }
            self.step(Step::Link(file.path()), path)?;
            system::replace(file, path)
        })
    }

    fn scratch(&self) -> Result<Scratch> {
        let staged = self.writing("", |root| self.staged(&root.join(SCRATCH_PREFIX), &[]))?;
        let (file, path) = staged.into_parts();
        Ok(Scratch::in_place(file, Some(path)))
    }

    fn unnamed_scratch(&self) -> Result<Scratch> {
        let named = self.scratch()?;
        let file = system::nameable_file(&self.root.join("."), &named.file);
        Ok(Scratch::in_place(file.unwrap_or(named.file), None))
    }

    fn install(&self, name: &str, scratch: Scratch) -> Result<()> {
        self.writing(name, |path| {
            let file = match scratch.path {
                Some(own) => NamedTempFile::from_parts(scratch.file, own),
                None => self.named(scratch.file, path)?,
            };
            self.folder_of(path, false)?;
            self.sync(file.as_file(), file.path())?;
            self.step(Step::Link(file.path()), path)?;
            system::replace(file, path)
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        // A file may go between being listed and being measured.
        let measured = |entry: &fs::DirEntry| {
            Some((
                entry.file_name().into_string().ok()?,
                entry.metadata().ok().filter(fs::Metadata::is_file)?.len(),
            ))
        };
        Ok(self.entries(folder)?.iter().filter_map(measured).collect())
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let mut entries = self.entries(folder)?;
        entries.retain(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let names = entries.iter().map(fs::DirEntry::file_name);
        Ok(names.filter_map(|name| name.into_string().ok()).collect())
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool> {
        let from = self.root.join(from);
        self.writing(to, |path| {
            self.step(Step::Link(&from), path)?;
            match fs::rename(&from, path) {
                Err(error) if is_absent(&error) => Ok(false),
                outcome => outcome.map(|()| true),
            }
        })
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.writing(name, |path| {
            self.step(Step::Delete, path)?;
            fs::remove_file(path).or_else(|error| {
                if is_absent(&error) {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
            // As in a bucket, a partition's folder goes with its last file.
            if let Some(folder) = path.parent()
                && name.matches('/').count() > 1
            {
                fs::remove_dir(folder).ok();
            }
            Ok(())
        })
    }

    fn lock(&self, name: &str, lock: Lock) -> Option<Guard> {
        Some(Box::new(system::lock(&self.root, name, lock).ok()?))
    }
}
