//! Bytes that wait until all records are read: in memory up to a limit, and beyond it in a temporary file.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use runlake_store::Result;
use runlake_store::storage::UnnamedFile;

#[derive(Debug, Default)]
pub(crate) struct Spool {
    /// How many more bytes may stay in memory.
    room: usize,
    file: Option<Arc<UnnamedFile>>,
}

#[derive(Debug)]
pub(crate) enum Spooled {
    InMemory(Vec<u8>),
    InFile(Arc<UnnamedFile>, Range<u64>),
}

impl Spool {
    pub(crate) fn new(room: usize) -> Self {
        Self { room, file: None }
    }

    /// Moves `spooled` to the file, unless memory has room for it.
    pub(crate) fn take(&mut self, spooled: &mut Spooled) -> Result<()> {
        let Spooled::InMemory(bytes) = spooled else {
            return Ok(());
        };
        if let Some(room) = self.room.checked_sub(bytes.len()) {
            self.room = room;
            bytes.shrink_to_fit();
            return Ok(());
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(UnnamedFile::new()?)),
        };
        *spooled = Spooled::InFile(file.clone(), file.append(&[bytes])?);
        Ok(())
    }
}

impl Spooled {
    pub(crate) fn length(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::InFile(_, place) => (place.end - place.start) as usize,
        }
    }

    pub(crate) fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::InMemory(bytes) => Ok(Cow::Borrowed(&bytes[range])),
            Self::InFile(file, place) => {
                let bytes =
                    file.read(place.start + range.start as u64..place.start + range.end as u64)?;
                Ok(Cow::Owned(bytes.into()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_finds_no_room_comes_back_from_the_file() {
        let mut spool = Spool::new(8);
        let mut all = ["first", "second", "third"].map(|word| Spooled::InMemory(word.into()));
        for spooled in &mut all {
            spool.take(spooled).unwrap();
        }
        assert!(matches!(
            all,
            [
                Spooled::InMemory(_),
                Spooled::InFile(..),
                Spooled::InFile(..)
            ]
        ));
        let ends = all
            .each_ref()
            .map(|spooled| spooled.read(2..spooled.length()).unwrap());
        assert_eq!(ends.concat(), b"rstcondird");
    }
}
