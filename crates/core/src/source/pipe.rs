//! Reading a pipe that may stay open, in such a way that what has come can be committed meanwhile.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use tokio_util::sync::CancellationToken;

use super::input::Opener;
use super::records;

/// A silence of this length is a pause.
const IDLE: Duration = Duration::from_millis(100);
/// Once what has come is this old, any wait for more is a pause.
const PATIENCE: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 << 10;

type Part = io::Result<Bytes>;

/// Yields a pipe's decoded bytes, and fails with [`ErrorKind::WouldBlock`] once at each pause.
/// After `stop`, it ends as soon as the writer has nothing more at hand.
pub(crate) struct Pipe {
    parts: Receiver<Part>,
    part: Bytes,
    /// When the first bytes since the last pause came.
    since: Option<Instant>,
}

/// A pipe's own bytes. They end at `stop`, so that a decoder gives up all that it holds.
struct UntilStop {
    parts: Receiver<Part>,
    part: Bytes,
    stop: CancellationToken,
    stopped: Option<Instant>,
}

impl Pipe {
    pub(crate) fn new(open: Opener, stop: CancellationToken) -> io::Result<Self> {
        let raw = UntilStop {
            parts: in_background(open)?,
            part: Bytes::new(),
            stop,
            stopped: None,
        };
        Ok(Self {
            parts: in_background(Box::new(|| records(Box::new(raw))))?,
            part: Bytes::new(),
            // The inputs before this one are waiting to be committed too.
            since: Some(Instant::now()),
        })
    }

    /// `None` at the end.
    fn next_part(&mut self) -> Option<Part> {
        let Some(since) = self.since else {
            return self.parts.recv().ok();
        };
        let wait = if since.elapsed() > PATIENCE {
            Duration::ZERO
        } else {
            IDLE
        };
        match self.parts.recv_timeout(wait) {
            Ok(part) => Some(part),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => {
                self.since = None;
                Some(Err(ErrorKind::WouldBlock.into()))
            }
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

impl Read for UntilStop {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.part.is_empty() {
            if self.stop.is_cancelled()
                && self.stopped.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                break;
            }
            match self.parts.recv_timeout(IDLE) {
                Ok(part) => self.part = part?,
                Err(RecvTimeoutError::Timeout) if self.stopped.is_none() => {}
                Err(_) => break,
            }
        }
        (&mut self.part).reader().read(buffer)
    }
}

/// A read cannot be interrupted, so it is left to a thread that nobody waits for.
fn in_background(open: Opener) -> io::Result<Receiver<Part>> {
    let (sender, parts) = sync_channel(64);
    std::thread::Builder::new().spawn(move || {
        if let Err(error) = pump(open, &sender) {
            sender.send(Err(error)).ok();
        }
    })?;
    Ok(parts)
}

fn pump(open: Opener, parts: &SyncSender<Part>) -> io::Result<()> {
    let mut reader = open()?;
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
