//! The logs that went into a temporary store. An export from files goes by them to see whether it would lose rows.

use runlake_store::{Result, Sizes};

use super::chunk::Chunk;
use crate::manifest::InputLog;
use crate::spool::{Spool, Spooled};

#[derive(Debug, Default)]
pub(crate) struct ReadLogs {
    pub(crate) logs: Vec<InputLog>,
    /// The start of the [`InputLog::digest`] that each log had after each of its records.
    digests: Vec<Spooled>,
    spool: Spool,
}

impl ReadLogs {
    pub(crate) fn new(sizes: &Sizes) -> Self {
        Self {
            spool: Spool::new(sizes.held_bytes),
            ..Self::default()
        }
    }

    pub(crate) fn take_from(&mut self, chunk: &mut Chunk) -> Result<()> {
        self.logs.append(&mut chunk.logs);
        if !chunk.digests.is_empty() {
            let mut digests =
                Spooled::InMemory(std::mem::take(&mut chunk.digests).into_flattened());
            self.spool.take(&mut digests)?;
            self.digests.push(digests);
        }
        Ok(())
    }

    pub(crate) fn for_each_digest(&self, mut take: impl FnMut(u64)) -> Result<()> {
        for digests in &self.digests {
            for digest in digests.read(0..digests.length())?.as_chunks().0 {
                take(u64::from_le_bytes(*digest));
            }
        }
        Ok(())
    }
}
