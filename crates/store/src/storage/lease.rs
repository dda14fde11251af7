//! Taking turns in a bucket, which has no locks.
//!
//! The holder creates [`FILE`], overwrites it every few seconds, and deletes it at the end. Another process that sees
//! the file unchanged for long enough takes it over. Every write is conditional on the version that its writer saw, so
//! only one of them succeeds. Each process goes by its own clock, and the holder stops well before the others begin.
//!
//! The file is one line: a hash of the holder's machine, the id of its process, a random number for the holder, and
//! one for the write.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use object_store::UpdateVersion;
use runlake_formats::id::Id;

use crate::sync::lock;
use crate::{Error, Result};

pub(super) const FILE: &str = "_runlake_lock";
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// So long after its last renewal, the holder begins no change, and then gives up those that are under way.
const GOOD_FOR: Duration = Duration::from_secs(15);
const GIVE_UP_AFTER: Duration = Duration::from_secs(25);
const TAKE_OVER_AFTER: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Where [`FILE`] lies.
pub(super) trait Place: Send + Sync {
    fn url(&self) -> String;

    fn get(&self) -> Result<Option<(Bytes, UpdateVersion)>>;

    /// Writes the file if its version is `over`, or if it is absent and that is `None`. Returns the new version if it did.
    fn put(&self, bytes: Bytes, over: Option<UpdateVersion>) -> Result<Option<UpdateVersion>>;

    fn remove(&self) -> Result<()>;
}

pub(super) struct Lease {
    holder: Arc<Holder>,
    /// The thread that renews it, which ends when the sender is dropped.
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Holder {
    place: Box<dyn Place>,
    /// What each of its writes begins with.
    name: String,
    /// That of the file. `None` once the lease is lost.
    version: Mutex<Option<UpdateVersion>>,
    /// When its last successful write began. That is by the wall clock, which also runs while a laptop sleeps.
    renewed_at: Mutex<SystemTime>,
}

impl Lease {
    pub(super) fn take(
        place: impl Place + 'static,
        may_wait: impl Fn() -> Result<()>,
    ) -> Result<Self> {
        let machine = machine().unwrap_or_else(Id::random);
        let holder = Arc::new(Holder {
            place: Box::new(place),
            name: format!("{machine} {} {}", std::process::id(), Id::random()),
            version: Mutex::default(),
            renewed_at: Mutex::new(SystemTime::now()),
        });
        holder.wait_for_turn(may_wait)?;
        let (stop, stopped) = channel();
        let own = holder.clone();
        let renew = move || {
            while stopped.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout) {
                // If it keeps failing, the next check says so.
                own.renew().ok();
            }
        };
        let thread = std::thread::Builder::new().spawn(renew);
        let thread = thread
            .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Self {
            holder,
            renewer: Some((stop, thread)),
        })
    }

    /// Fails unless the lease will hold for some seconds more. It renews it if need be.
    pub(super) fn check(&self) -> Result<()> {
        while !self.holder.was_renewed_within(GOOD_FOR) {
            self.holder.renew()?;
        }
        Ok(())
    }

    /// Ends once another process may take the lease over at any moment.
    pub(super) fn running_out(&self) -> impl Future<Output = ()> + Send + use<> {
        let holder = self.holder.clone();
        async move {
            while holder.was_renewed_within(GIVE_UP_AFTER) {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            drop(stop);
            thread.join().ok();
        }
        // A file that stays only makes the next process wait.
        self.check().and_then(|()| self.holder.place.remove()).ok();
    }
}

impl Holder {
    fn wait_for_turn(&self, may_wait: impl Fn() -> Result<()>) -> Result<()> {
        // The file as it was last seen, and since when it has been so.
        let mut seen = (Bytes::new(), Instant::now());
        let mut over = None;
        loop {
            if let Some(version) = self.write(over)? {
                *lock(&self.version) = Some(version);
                return Ok(());
            }
            over = loop {
                may_wait()?;
                let Some((content, version)) = self.place.get()? else {
                    break None;
                };
                if content != seen.0 {
                    seen = (content, Instant::now());
                }
                if seen.1.elapsed() >= TAKE_OVER_AFTER || has_ended(&seen.0) {
                    break Some(version);
                }
                std::thread::sleep(LOOK_EVERY);
            };
        }
    }

    /// The new version, or `None` if another process has the file.
    fn write(&self, mut over: Option<UpdateVersion>) -> Result<Option<UpdateVersion>> {
        let began = SystemTime::now();
        let content = Bytes::from(format!("{} {}\n", self.name, Id::random()));
        let version = loop {
            if let Some(version) = self.place.put(content.clone(), over)? {
                break version;
            }
            // A write of its own may have landed although the answer was lost: this one, or an earlier one.
            match self.place.get()? {
                Some((stored, version)) if stored == content => break version,
                Some((stored, version)) if stored.starts_with(self.name.as_bytes()) => {
                    over = Some(version)
                }
                _ => return Ok(None),
            }
        };
        *lock(&self.renewed_at) = began;
        Ok(Some(version))
    }

    fn was_renewed_within(&self, time: Duration) -> bool {
        lock(&self.renewed_at)
            .elapsed()
            .is_ok_and(|elapsed| elapsed < time)
    }

    fn renew(&self) -> Result<()> {
        let mut version = lock(&self.version);
        if version.is_some() {
            *version = self.write(version.clone())?;
        }
        if version.is_some() {
            return Ok(());
        }
        *lock(&self.renewed_at) = SystemTime::UNIX_EPOCH;
        Err(Error::unavailable(format!(
            "another export took {} over while this one was held up",
            self.place.url()
        )))
    }
}

/// The same for all processes that can see each other. Only Linux says.
fn machine() -> Option<Id> {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let processes = std::fs::read_link("/proc/self/ns/pid").ok()?;
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    // Those of other users may be hidden.
    let user = status.lines().find(|line| line.starts_with("Uid:"))?;
    Some(Id::of(boot).and(processes.to_str()?).and(user))
}

/// Whether the writer of `content` ran on this machine and is gone, so that nobody has to wait for it.
fn has_ended(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    let mut words = text.split(' ');
    let is_here = machine().is_some_and(|machine| words.next() == Some(&machine.to_string()));
    let process = words.next().and_then(|word| word.parse::<u32>().ok());
    is_here && process.is_some_and(|id| matches!(std::fs::exists(format!("/proc/{id}")), Ok(false)))
}
