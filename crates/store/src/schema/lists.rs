//! A column of lists of texts, with each distinct text once.

use std::ops::Range;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Default)]
pub struct TextLists {
    /// The distinct texts as Parquet's dictionary page has them, each after four bytes with its length.
    pub(crate) dictionary: Vec<u8>,
    /// The hash of each distinct text, and its place in `dictionary`. Its *code* is its place here.
    entries: Vec<(u64, Range<usize>)>,
    by_hash: HashMap<u64, u32>,
    /// The texts of all lists, and where each list ends among those.
    pub(crate) codes: Vec<u32>,
    pub(crate) ends: Vec<usize>,
    listed_bytes: usize,
}

impl TextLists {
    /// Adds `text` to the list that is open.
    pub(crate) fn push(&mut self, text: &str) {
        let code = self.code_of(xxh3_64(text.as_bytes()), text.as_bytes());
        self.codes.push(code);
        self.listed_bytes += text.len();
    }

    /// Makes room for so many bytes of distinct texts.
    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.dictionary
            .reserve_exact(bytes.saturating_sub(self.dictionary.len()));
    }

    pub(crate) fn end_list(&mut self) {
        self.ends.push(self.codes.len());
    }

    fn code_of(&mut self, hash: u64, text: &[u8]) -> u32 {
        // The bytes decide. A text that has the hash of another is only stored again.
        if let Some(&code) = self.by_hash.get(&hash)
            && self.dictionary[self.entries[code as usize].1.clone()] == *text
        {
            return code;
        }
        let code = self.entries.len() as u32;
        self.dictionary
            .extend_from_slice(&(text.len() as u32).to_le_bytes());
        let start = self.dictionary.len();
        self.dictionary.extend_from_slice(text);
        self.entries.push((hash, start..self.dictionary.len()));
        self.by_hash.insert(hash, code);
        code
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let mut own_codes = Vec::with_capacity(other.entries.len());
        for (hash, place) in &other.entries {
            own_codes.push(self.code_of(*hash, &other.dictionary[place.clone()]));
        }
        let offset = self.codes.len();
        self.codes
            .extend(other.codes.iter().map(|code| own_codes[*code as usize]));
        self.ends.extend(other.ends.iter().map(|end| offset + end));
        self.listed_bytes += other.listed_bytes;
    }

    pub(crate) fn distinct(&self) -> usize {
        self.entries.len()
    }

    /// The length of all texts, each as often as it is listed.
    pub(crate) fn listed_bytes(&self) -> usize {
        self.listed_bytes
    }

    pub(crate) fn stored_bytes(&self) -> usize {
        self.dictionary.len() + size_of_val(&self.codes[..])
    }
}
