//! What operating systems do differently with files: flushes, locks and access.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use runlake_formats::id::Id;
use tempfile::NamedTempFile;

use super::Lock;

/// What lock files start with. Readers of an export take no notice of such a name.
const LOCK_PREFIX: &str = ".runlake-lock";
/// How many lock files the log's entries share. Sharing one can only put off the removal of dead files.
const ENTRY_LOCKS: u64 = 64;

/// Hands a file to the drive. On macOS it may stay in the drive's cache until [`flush_drive`].
pub(super) fn sync(file: &File) -> io::Result<()> {
    #[cfg(target_vendor = "apple")]
    return Ok(rustix::fs::fsync(file)?);
    #[cfg(not(target_vendor = "apple"))]
    file.sync_all()
}

/// Has the system begin to write a `range` of a file to the drive, so that a later [`sync`] finds less to do.
pub(super) fn start_writing(file: &File, range: Range<u64>) {
    // Linux takes that advice by writing the pages that have changed. Those then stay in its cache.
    release(file, range);
}

/// Lets the system drop a `range` of a file from its cache, as far as that is on the drive.
pub(super) fn release(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    if let Some(length) = std::num::NonZero::new(range.end - range.start) {
        rustix::fs::fadvise(
            file,
            range.start,
            Some(length),
            rustix::fs::Advice::DontNeed,
        )
        .ok();
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}

/// A file in `folder` with the permissions of `like` and no name, which [`give_name`] can name later. Only Linux has such.
pub(super) fn nameable_file(folder: &Path, like: &File) -> io::Result<File> {
    if !cfg!(target_os = "linux") {
        return Err(ErrorKind::Unsupported.into());
    }
    let file = tempfile::tempfile_in(folder)?;
    file.set_permissions(like.metadata()?.permissions())?;
    Ok(file)
}

pub(super) fn give_name(file: &File, name: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, linkat};
        let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
        Ok(linkat(CWD, own, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (file, name);
        Err(ErrorKind::Unsupported.into())
    }
}

/// Makes all that was synced on the drive of `file` durable. Only macOS needs this, and there it is slow.
pub(super) fn flush_drive(file: &File) -> io::Result<()> {
    if cfg!(target_vendor = "apple") {
        unless_refused(file.sync_all())
    } else {
        Ok(())
    }
}

/// Network shares refuse to flush a drive or a folder: their server answers for that.
pub(super) fn unless_refused(outcome: io::Result<()>) -> io::Result<()> {
    /// `ENOTTY` and `ENOTSUP` of macOS, which have no kind.
    const REFUSALS: [i32; 2] = [25, 45];
    outcome.or_else(|error| match (error.kind(), error.raw_os_error()) {
        (ErrorKind::Unsupported | ErrorKind::InvalidInput, _) => Ok(()),
        (_, Some(code)) if cfg!(target_vendor = "apple") && REFUSALS.contains(&code) => Ok(()),
        _ => Err(error),
    })
}

/// Unlike `persist`, this replaces a file that a reader has open on Windows too.
pub(super) fn replace(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let (_, scratch) = file.keep()?;
    fs::rename(&scratch, path).inspect_err(|_| _ = fs::remove_file(&scratch))
}

/// Takes from a new file or folder the access that it inherited, and leaves its owner's. Unix has modes for that.
pub(super) fn keep_to_owner(path: &Path) -> io::Result<()> {
    if !cfg!(windows) {
        return Ok(());
    }
    let system = std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into());
    let inherited = if path.is_dir() { "(OI)(CI)" } else { "" };
    // Its status is not looked at: a disk without access lists, such as FAT, is still a place to write.
    std::process::Command::new(Path::new(&system).join(r"System32\icacls.exe"))
        .arg(std::path::absolute(path)?)
        .args([
            "/inheritance:r",
            "/grant:r",
            &format!("*S-1-3-4:{inherited}F"),
        ])
        .output()
        .map(drop)
}

/// Locks the file `name` under `root`, or `root` itself if the name is empty.
pub(super) fn lock(root: &Path, name: &str, lock: Lock) -> io::Result<File> {
    // On Windows a lock keeps readers out, so it cannot be on the file itself.
    if cfg!(windows) {
        return lock_beside(root, name, lock);
    }
    match take(File::open(root.join(name))?, lock) {
        // NFS locks only what is open for writing, which a folder cannot be.
        Err(_) if name.is_empty() => lock_beside(root, name, lock),
        outcome => outcome,
    }
}

fn lock_beside(root: &Path, name: &str, lock: Lock) -> io::Result<File> {
    root.join(name).metadata()?;
    let path = root.join(if name.contains('/') {
        format!("{LOCK_PREFIX}-{}", Id::of(name).prefix() % ENTRY_LOCKS)
    } else {
        LOCK_PREFIX.into()
    });
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.read(true).write(true).create(true).open(&path);
    take(file.or_else(|_| File::open(&path))?, lock)
}

fn take(file: File, lock: Lock) -> io::Result<File> {
    match lock {
        Lock::Shared => file.lock_shared()?,
        Lock::Exclusive => file.lock()?,
        Lock::Try => file.try_lock()?,
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_beside_a_file_keeps_others_out_and_leaves_the_file_free() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir(root.join("log")).unwrap();
        fs::write(root.join("log/1"), "entry").unwrap();

        let reading = lock_beside(root, "log/1", Lock::Shared).unwrap();
        assert!(lock_beside(root, "log/1", Lock::Try).is_err());
        assert!(File::open(root.join("log/1")).unwrap().try_lock().is_ok());
        let exporting = lock_beside(root, "", Lock::Try).unwrap();
        assert!(lock_beside(root, "", Lock::Try).is_err());
        drop((reading, exporting));
        assert!(lock_beside(root, "log/1", Lock::Try).is_ok());
        assert!(lock_beside(root, "log/2", Lock::Shared).is_err());
    }

    #[test]
    fn only_a_refusal_to_flush_is_forgiven() {
        assert!(unless_refused(Err(ErrorKind::Unsupported.into())).is_ok());
        assert!(unless_refused(Err(ErrorKind::StorageFull.into())).is_err());
    }
}
