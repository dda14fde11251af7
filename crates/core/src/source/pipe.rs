//! Reading a pipe that may stay open, in such a way that what has come can be committed meanwhile.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TryRecvError, sync_channel};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use tokio_util::sync::CancellationToken;

use super::decode;
use super::input::Opener;

/// A silence of this length is a pause.
const IDLE: Duration = Duration::from_millis(100);
/// Once what has come is this old, any wait for more is a pause.
const PATIENCE: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 << 10;

/// Yields a pipe's decoded bytes, and fails with [`ErrorKind::WouldBlock`] once at each pause.
/// After `stop`, it ends as soon as the writer has nothing more at hand.
pub(crate) struct Pipe {
    parts: Receiver<io::Result<Bytes>>,
    part: Bytes,
    /// When the first bytes since the last pause came.
    since: Option<Instant>,
    stop: CancellationToken,
    stopped: Option<Instant>,
}

impl Pipe {
    pub(crate) fn new(open: Opener, stop: CancellationToken) -> io::Result<Self> {
        let (sender, parts) = sync_channel(64);
        // A read cannot be interrupted, so nobody waits for this thread.
        std::thread::Builder::new().spawn(move || {
            if let Err(error) = pump(open, &sender) {
                sender.send(Err(error)).ok();
            }
        })?;
        // The inputs before this one are waiting to be committed too.
        Ok(Self {
            parts,
            part: Bytes::new(),
            since: Some(Instant::now()),
            stop,
            stopped: None,
        })
    }

    /// `None` at the end.
    fn next_part(&mut self) -> Option<io::Result<Bytes>> {
        loop {
            if self.stop.is_cancelled() {
                let is_in_time = self.stopped.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
                return self.parts.recv_timeout(IDLE).ok().filter(|_| is_in_time);
            }
            match self.parts.try_recv() {
                Ok(part) => return Some(part),
                Err(TryRecvError::Disconnected) => return None,
                Err(TryRecvError::Empty) => {}
            }
            let is_overdue = self.since.is_some_and(|since| since.elapsed() > PATIENCE);
            match self
                .parts
                .recv_timeout(if is_overdue { Duration::ZERO } else { IDLE })
            {
                Ok(part) => return Some(part),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) if self.since.take().is_some() => {
                    return Some(Err(ErrorKind::WouldBlock.into()));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

fn pump(open: Opener, parts: &SyncSender<io::Result<Bytes>>) -> io::Result<()> {
    let mut reader = decode(open()?)?;
    let mut buffer = vec![0; READ_BYTES];
    loop {
        let length = match reader.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            // Another program has set the pipe not to block.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                std::thread::sleep(IDLE / 10);
                continue;
            }
            other => other?,
        };
        if length == 0
            || parts
                .send(Ok(Bytes::copy_from_slice(&buffer[..length])))
                .is_err()
        {
            return Ok(());
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty()
            && let Some(part) = self.next_part()
        {
            self.part = part?;
            self.since.get_or_insert_with(Instant::now);
        }
        (&mut self.part).reader().read(buffer)
    }
}
