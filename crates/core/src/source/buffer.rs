//! Memory for the bytes of an input, which each thread uses again and again.
//!
//! Memory that was just used is still in the core's cache, and has no pages to fault in. It also needs no zeros, so a
//! block is filled by one read. `read_to_end` would take six, of growing lengths.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read};
use std::ops::Deref;

/// How many buffers a thread keeps, and the largest.
const SPARES: usize = 4;
const SPARE_BYTES: usize = 8 << 20;
/// The bounds of a read into new memory.
const SHORTEST_READ: usize = 16 << 10;
const LONGEST_READ: usize = 256 << 10;

thread_local! {
    /// The smallest first.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(crate) struct Buffer {
    memory: Vec<u8>,
    /// What follows so many bytes is left from an earlier use.
    length: usize,
}

impl Buffer {
    /// A copy of `bytes`.
    pub(super) fn new(bytes: &[u8]) -> Self {
        let mut buffer = Self::default();
        buffer.room(bytes.len(), bytes.len()).copy_from_slice(bytes);
        buffer.length = bytes.len();
        buffer
    }

    /// The smallest spare one that can hold `bytes`, or else a new one.
    fn with_room(bytes: usize) -> Self {
        let spare = SPARE.with_borrow_mut(|spare| {
            let place = spare.iter().position(|memory| memory.capacity() >= bytes)?;
            Some(spare.remove(place))
        });
        // With room for the end of a long line.
        let new = || Vec::with_capacity((bytes + 1).next_power_of_two());
        Self {
            memory: spare.unwrap_or_else(new),
            length: 0,
        }
    }

    /// At least `least` bytes after its end, and at most `most`.
    fn room(&mut self, least: usize, most: usize) -> &mut [u8] {
        if self.memory.capacity() < self.length + least {
            let mut larger = Self::with_room(self.length + most);
            larger.room(self.length, self.length).copy_from_slice(self);
            larger.length = self.length;
            *self = larger;
        }
        if self.memory.len() < self.length + least {
            // Only what is about to be read gets its zeros, since the input may end long before `most`.
            self.memory.resize(self.length + least, 0);
        }
        let end = self.memory.len().min(self.length + most);
        &mut self.memory[self.length..end]
    }

    /// Appends `wanted` bytes, or fewer if `reader` ends or fails first. Returns whether it got them all.
    pub(super) fn fill(&mut self, reader: &mut impl Read, wanted: usize) -> io::Result<bool> {
        let end = self.length + wanted;
        while self.length < end {
            let most = end - self.length;
            let least = most.min(self.length.clamp(SHORTEST_READ, LONGEST_READ));
            match reader.read(self.room(least, most)) {
                Ok(0) => return Ok(false),
                Ok(length) => self.length += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Keeps the bytes before `at`, and returns the others.
    pub(super) fn split_off(&mut self, at: usize) -> Self {
        let rest = Self::new(&self[at..]);
        self.length = at;
        rest
    }

    pub(super) fn remove_first(&mut self, bytes: usize) {
        if bytes > 0 {
            self.memory.copy_within(bytes..self.length, 0);
            self.length -= bytes;
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[..self.length]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let keep = |spare: &RefCell<Vec<Vec<u8>>>| {
            let mut spare = spare.borrow_mut();
            if (1..=SPARE_BYTES).contains(&self.memory.len()) {
                spare.push(std::mem::take(&mut self.memory));
                spare.sort_by_key(Vec::capacity);
                if spare.len() > SPARES {
                    spare.remove(0);
                }
            }
        };
        // A thread that is ending has no list any more.
        SPARE.try_with(keep).ok();
    }
}
