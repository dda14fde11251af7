//! One Bloom filter over the files of the index. A writer that runs for long mostly looks up ids that are new, and
//! would otherwise read a block of every run for each: at every commit, the whole index.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::Result;
use crate::sync::lock;
use foldhash::HashSet;
use runlake_formats::id::Id;

use crate::DataFile;

type Word = [u64; 2];

/// 20 bits for each key let about two in a thousand through in vain. It has up to [`GROWTH`] times as many.
const KEYS_PER_WORD: u64 = 6;
const GROWTH: usize = 4;
/// 96 KiB. It grows by such pages, so that it never needs room for the old words and the new together.
const PAGE_WORDS: usize = 6 << 10;

/// With more keys to a word, it would let too many through to be of use.
const MOST_KEYS_PER_WORD: u64 = 32;
/// How many words are fetched together.
const AT_ONCE: usize = 64;
/// How many merged files are remembered, for readers of earlier commits.
const DEAD_FILES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Filter {
    state: RwLock<State>,
    /// Held by the one thread that gives it the files that it lacks. The others would do the same work again.
    filling: Mutex<()>,
    /// The entries that lookups have read.
    spent: AtomicU64,
}

#[derive(Debug, Default)]
struct State {
    /// None until it is worth building.
    pages: Vec<Vec<Word>>,
    /// The files whose keys it has, by [`label`].
    files: HashSet<String>,
}

/// What a file's name keeps when a later commit adopts it.
fn label(file: &DataFile) -> &str {
    file.name
        .trim_start_matches(|digit: char| digit.is_ascii_digit())
}

/// A key is a hash already. Its start chooses the page and the word, so that a run is added from one end to the other.
fn place(key: Id, pages: usize) -> (usize, usize) {
    let word = (((key.prefix() << 4 >> 32) * (pages * PAGE_WORDS) as u64) >> 32) as usize;
    (word / PAGE_WORDS, word % PAGE_WORDS)
}

/// The 48 bits that all keys have, spread out, choose four bits of the word. More would fill it sooner.
fn bits(key: Id) -> Word {
    let spread = (key.prefix() >> 16).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bit = |start: u32| 1 << (spread >> start & 63);
    [bit(40) | bit(46), bit(52) | bit(58)]
}

/// The words of some keys. Nearly every one has to come from main memory, and in a loop that does nothing else the
/// processor waits for many at once.
fn words_of(pages: &[Vec<Word>], keys: impl Iterator<Item = Id>) -> [Word; AT_ONCE] {
    let mut words = [[0; 2]; AT_ONCE];
    for (word, key) in words.iter_mut().zip(keys) {
        let (page, place) = place(key, pages.len());
        *word = pages[page][place];
    }
    words
}

impl Filter {
    fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_read(&self, entries: usize) {
        self.spent.fetch_add(entries as u64, Relaxed);
    }

    /// Gives it those of `files`, the whole index, that it should have. `read` returns the entries of one.
    pub(super) fn fill(
        &self,
        files: &[DataFile],
        most_bytes: usize,
        read: impl Fn(&DataFile) -> Result<Vec<u128>>,
    ) -> Result<()> {
        let _filling = lock(&self.filling);
        for file in self.lacking(files, most_bytes) {
            self.add(file, &read(file)?);
        }
        Ok(())
    }

    /// None until lookups have read as much as it takes to build it.
    fn lacking<'f>(&self, files: &'f [DataFile], most_bytes: usize) -> Vec<&'f DataFile> {
        let keys: u64 = files.iter().map(|file| file.rows).sum();
        let state = &mut *self.write();
        let most_pages = most_bytes / size_of::<[Word; PAGE_WORDS]>();
        let is_too_large = keys > MOST_KEYS_PER_WORD * (most_pages * PAGE_WORDS) as u64;
        if is_too_large || (state.pages.is_empty() && self.spent.load(Relaxed) <= keys) {
            return Vec::new();
        }
        if state.files.len() > files.len() + DEAD_FILES {
            let live: HashSet<&str> = files.iter().map(label).collect();
            state.files.retain(|name| live.contains(name.as_str()));
        }
        let pages = keys.div_ceil(KEYS_PER_WORD * PAGE_WORDS as u64) as usize;
        // Growing holds up a commit while all keys are added again, so it is done seldom, and last at a quarter of the most.
        let sizes = std::iter::successors(Some(most_pages), |larger| Some(larger / GROWTH));
        let pages = sizes
            .take_while(|size| *size >= pages.max(1))
            .last()
            .unwrap_or(most_pages);
        if pages > state.pages.len() {
            state.files.clear();
            state.pages.iter_mut().for_each(|page| page.fill([0; 2]));
            state.pages.resize(pages, vec![[0; 2]; PAGE_WORDS]);
        }
        files
            .iter()
            .filter(|file| !state.files.contains(label(file)))
            .collect()
    }

    pub(super) fn add(&self, file: &DataFile, entries: &[u128]) {
        let State { pages, files, .. } = &mut *self.write();
        if pages.is_empty() {
            return;
        }
        for entries in entries.chunks(AT_ONCE) {
            let keys = entries.iter().map(|entry| Id::from_bits(*entry));
            // This brings the words into the cache.
            std::hint::black_box(words_of(pages, keys.clone()));
            for key in keys {
                let (page, word) = place(key, pages.len());
                let (word, bits) = (&mut pages[page][word], bits(key));
                *word = [word[0] | bits[0], word[1] | bits[1]];
            }
        }
        files.insert(label(file).into());
    }

    /// Notes that `new` have the keys of `old`.
    pub(super) fn merged(&self, old: &[DataFile], new: &[DataFile]) {
        let files = &mut self.write().files;
        if old.iter().all(|file| files.contains(label(file))) {
            files.extend(new.iter().map(|file| label(file).into()));
        }
    }

    /// Those of `keys` that it may have, and for each of `files` whether it has the keys of that one.
    pub(super) fn sift(&self, keys: &[(Id, Id)], files: &[DataFile]) -> (Vec<(Id, Id)>, Vec<bool>) {
        let state = self.read();
        let covered = files.iter().map(|file| state.files.contains(label(file)));
        let mut likely = Vec::new();
        if !state.pages.is_empty() {
            for keys in keys.chunks(AT_ONCE) {
                let words = words_of(&state.pages, keys.iter().map(|(key, _)| *key));
                for (&(key, id), word) in keys.iter().zip(words) {
                    let bits = bits(key);
                    if (bits[0] & !word[0]) | (bits[1] & !word[1]) == 0 {
                        likely.push((key, id));
                    }
                }
            }
        }
        (likely, covered.collect())
    }
}
