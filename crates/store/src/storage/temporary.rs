//! The storage of a temporary store. Only this process knows the names of its files: their bytes lie in memory, or
//! end to end in a few [`UnnamedFile`]s. So nothing of it outlives the process, not even after `kill -9`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use bytes::Bytes;

use super::{Guard, Lock, Scratch, Storage, UnnamedFile};
use crate::sync::lock;
use crate::{Error, Result};

/// How much a temporary store keeps in memory. A small one then never touches the disk.
const MEMORY_BYTES: u64 = 8 << 20;
/// The least that is appended to one segment. Its room is freed when the last file in it is deleted.
const SEGMENT_BYTES: u64 = 64 << 20;
/// Each segment is an open file, and a process may have few. So they grow with the store, to this share of it.
const SEGMENTS: u64 = 16;

#[derive(Debug, Clone)]
enum Content {
    Memory(Bytes),
    Segment(Arc<UnnamedFile>, Range<u64>),
}

impl Content {
    fn length(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Segment(_, range) => range.end - range.start,
        }
    }
}

#[derive(Default)]
struct Contents {
    by_name: BTreeMap<String, Content>,
    in_memory: u64,
    in_segments: u64,
    /// The segment that is appended to, and the process that made it. The child of a fork begins one of its own.
    segment: Option<(u32, Arc<UnnamedFile>)>,
}

impl Contents {
    fn sum_for(&mut self, content: &Content) -> &mut u64 {
        match content {
            Content::Memory(_) => &mut self.in_memory,
            Content::Segment(..) => &mut self.in_segments,
        }
    }

    fn insert(&mut self, name: &str, content: Content) {
        self.remove(name);
        *self.sum_for(&content) += content.length();
        self.by_name.insert(name.into(), content);
    }

    fn remove(&mut self, name: &str) -> Option<Content> {
        let content = self.by_name.remove(name)?;
        *self.sum_for(&content) -= content.length();
        Some(content)
    }

    fn segment_with_room(&mut self) -> Result<Arc<UnnamedFile>> {
        let limit = SEGMENT_BYTES.max(self.in_segments / SEGMENTS);
        if let Some((maker, segment)) = &self.segment
            && *maker == std::process::id()
            && segment.length() < limit
        {
            return Ok(segment.clone());
        }
        let segment = Arc::new(UnnamedFile::new()?);
        self.segment = Some((std::process::id(), segment.clone()));
        Ok(segment)
    }
}

pub struct Temporary {
    contents: Mutex<Contents>,
    memory_bytes: u64,
    locks: Arc<Locks>,
}

impl std::fmt::Debug for Temporary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.locate(""))
    }
}

impl Default for Temporary {
    fn default() -> Self {
        Self::with_memory(MEMORY_BYTES)
    }
}

impl Temporary {
    /// Files stay in memory for as long as they take at most `memory_bytes` together.
    pub(crate) fn with_memory(memory_bytes: u64) -> Self {
        Self {
            contents: Mutex::default(),
            memory_bytes,
            locks: Arc::default(),
        }
    }

    /// Puts the bytes of a file where there is room for them.
    fn place(&self, parts: &[Bytes]) -> Result<Content> {
        let length: usize = parts.iter().map(Bytes::len).sum();
        let mut contents = lock(&self.contents);
        if contents.in_memory + length as u64 <= self.memory_bytes {
            return Ok(Content::Memory(parts.concat().into()));
        }
        let segment = contents.segment_with_room()?;
        drop(contents);
        let range = segment.append(parts)?;
        Ok(Content::Segment(segment, range))
    }
}

impl Storage for Temporary {
    fn locate(&self, name: &str) -> String {
        let path = format!("(temporary)/{name}");
        path.trim_end_matches('/').into()
    }

    fn is_local(&self) -> bool {
        true
    }

    fn is_temporary(&self) -> bool {
        true
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let Some(content) = lock(&self.contents).by_name.get(name).cloned() else {
            return Ok(None);
        };
        let length = content.length();
        let Range { start, end } = range.unwrap_or(0..length);
        let (start, end) = (start.min(length), end.min(length));
        match content {
            Content::Memory(bytes) => Ok(Some(bytes.slice(start as usize..end as usize))),
            Content::Segment(segment, own) => {
                segment.read(own.start + start..own.start + end).map(Some)
            }
        }
    }

    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        let content = self.place(&parts)?;
        lock(&self.contents).insert(name, content);
        Ok(())
    }

    fn settle(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        let content = self.place(&[bytes])?;
        let mut contents = lock(&self.contents);
        let is_free = !contents.by_name.contains_key(name);
        if is_free {
            contents.insert(name, content);
        }
        Ok(is_free)
    }

    fn replace(&self, name: &str, bytes: Bytes, _durable: bool) -> Result<()> {
        self.write(name, vec![bytes])
    }

    fn scratch(&self) -> Result<Scratch> {
        Err(Error::internal("a temporary store takes no export"))
    }

    fn install(&self, _name: &str, _scratch: Scratch) -> Result<()> {
        Err(Error::internal("a temporary store takes no export"))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let mut listed = Vec::new();
        for (path, content) in &lock(&self.contents).by_name {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            if parent == folder {
                listed.push((name.into(), content.length()));
            }
        }
        Ok(listed)
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool> {
        let mut contents = lock(&self.contents);
        let Some(content) = contents.remove(from) else {
            return Ok(false);
        };
        contents.insert(to, content);
        Ok(true)
    }

    fn delete(&self, name: &str) -> Result<()> {
        lock(&self.contents).remove(name);
        Ok(())
    }

    fn lock(&self, name: &str, kind: Lock) -> Option<Guard> {
        let wanted = Holder {
            name: name.into(),
            is_shared: kind == Lock::Shared,
        };
        let mut holders = lock(&self.locks.holders);
        while holders.iter().any(|holder| holder.excludes(&wanted)) {
            if kind == Lock::Try {
                return None;
            }
            holders = self.locks.released.wait(holders).ok()?;
        }
        holders.push(wanted.clone());
        Some(Box::new(HeldLock {
            locks: self.locks.clone(),
            holder: wanted,
        }))
    }
}

/// What file locks do for a store on a disk, among the threads of this process.
#[derive(Debug, Default)]
struct Locks {
    holders: Mutex<Vec<Holder>>,
    released: Condvar,
}

#[derive(Debug, Clone, PartialEq)]
struct Holder {
    name: String,
    is_shared: bool,
}

impl Holder {
    fn excludes(&self, other: &Self) -> bool {
        self.name == other.name && !(self.is_shared && other.is_shared)
    }
}

#[derive(Debug)]
struct HeldLock {
    locks: Arc<Locks>,
    holder: Holder,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        let mut holders = lock(&self.locks.holders);
        if let Some(place) = holders.iter().position(|holder| *holder == self.holder) {
            holders.swap_remove(place);
        }
        self.locks.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_the_same_from_memory_and_from_a_segment() {
        let storage = Temporary::with_memory(6);
        for name in ["data/a", "data/b", "data/c"] {
            let parts = vec![Bytes::from("of "), Bytes::from(&name[5..])];
            storage.write(name, parts).unwrap();
        }
        assert_eq!(lock(&storage.contents).in_segments, 8);
        for (name, end) in [("data/a", " a"), ("data/b", " b"), ("data/c", " c")] {
            assert_eq!(storage.read(name, Some(2..99)).unwrap().unwrap(), end);
        }
        assert!(!storage.create("data/a", Bytes::new()).unwrap());
        assert!(storage.rename("data/b", "log/b").unwrap());
        storage.delete("data/a").unwrap();
        assert_eq!(storage.list("data").unwrap(), [("c".to_string(), 4)]);
        assert_eq!(storage.read("log/b", None).unwrap().unwrap(), "of b");
    }

    #[test]
    fn a_reader_keeps_a_writer_out_until_it_leaves() {
        let storage = Temporary::default();
        let readers = [(); 2].map(|()| storage.lock("entry", Lock::Shared));
        assert!(storage.lock("entry", Lock::Try).is_none());
        assert!(storage.lock("other", Lock::Try).is_some());
        drop(readers);
        assert!(storage.lock("entry", Lock::Try).is_some());
    }
}
