//! Parquet column chunks of text or bytes, written straight from the values.
//!
//! Nearly all the bytes of a store are text. On their way through Arrow and the general writer they
//! would be copied four times, and every repeated key and label hashed again.

use std::cell::Cell;
use std::hash::Hash;

use bytes::Bytes;
use indexmap::IndexSet;
use parquet::basic::{Compression, ConvertedType, Encoding, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::zstd_safe::CParameter;

use crate::leb128::put_number;
use crate::schema::TextLists;

/// About how much one page holds before compression.
const PAGE_BYTES: usize = 1 << 20;
/// The largest buffer that a thread keeps for the next column.
const KEPT_BYTES: usize = 8 * PAGE_BYTES;
/// The longest value that is kept as a least or greatest one.
const BOUND_BYTES: usize = 256;
/// A chunk up to this size is not compressed. A reader sets up a decompressor for each, which takes longer than its rows.
const SMALL_BYTES: usize = 512;
/// Values are written as runs if those are this long on average.
const RUN_LENGTH: usize = 16;

/// How hard zstd looks for matches. Zero is the default of its first level.
#[derive(Clone, Copy)]
struct Effort {
    hash_log: u32,
    window_log: u32,
    shortest_match: u32,
}

impl Effort {
    const USUAL: Self = Self {
        hash_log: 0,
        window_log: 0,
        shortest_match: 0,
    };
    /// Ids match only by chance, and such a match takes more time and more bytes than the digits do.
    const FOR_IDS: Self = Self {
        hash_log: 6,
        window_log: 0,
        shortest_match: 7,
    };
    /// Pieces are most of a store, and a file or a reply often comes again with small changes.
    const FOR_PIECES: Self = Self {
        hash_log: 15,
        window_log: 21,
        shortest_match: 7,
    };
}

pub(crate) struct StringWriter {
    compressor: zstd::bulk::Compressor<'static>,
    page: Vec<u8>,
    compressed: Vec<u8>,
    /// The pages of the column being written.
    pages: Vec<CompressedPage>,
    is_compressed: bool,
    /// The column holds ids, which have one length and do not compress.
    has_ids: bool,
}

/// Text or bytes.
pub(crate) trait Value: AsRef<[u8]> + Hash + Ord {}

impl Value for str {}

impl Value for [u8] {}

impl StringWriter {
    /// One column chunk. Values that are `unique` get no dictionary and no statistics.
    pub(crate) fn write<V: Value + ?Sized>(
        column: ColumnDescPtr,
        values: &[Option<&V>],
        unique: bool,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        Self::with_kept(|writer| writer.chunk(column, values, unique))
    }

    /// One column chunk of lists, none of which is null, with their distinct texts as its dictionary.
    pub(crate) fn write_lists(
        column: ColumnDescPtr,
        lists: &TextLists,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        Self::with_kept(|writer| writer.lists_chunk(column, lists))
    }

    fn with_kept<T>(write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        thread_local! {
            /// Each thread keeps one, so that its memory is not faulted in again.
            static KEPT: Cell<Option<StringWriter>> = const { Cell::new(None) };
        }
        let mut writer = match KEPT.take() {
            Some(writer) => writer,
            None => Self {
                compressor: zstd::bulk::Compressor::new(1)?,
                page: Vec::new(),
                compressed: Vec::new(),
                pages: Vec::new(),
                is_compressed: true,
                has_ids: false,
            },
        };
        let chunk = write(&mut writer)?;
        for buffer in [&mut writer.page, &mut writer.compressed] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
        KEPT.set(Some(writer));
        Ok(chunk)
    }

    fn chunk<V: Value + ?Sized>(
        &mut self,
        column: ColumnDescPtr,
        values: &[Option<&V>],
        unique: bool,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        self.has_ids = column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY;
        let nullable = column.max_def_level() > 0;
        let is_text = column.converted_type() == ConvertedType::UTF8;
        let is_of_ids =
            column.name().ends_with("_id") || ["context", "follows"].contains(&column.name());
        self.set_effort(if is_of_ids {
            Effort::FOR_IDS
        } else {
            Effort::USUAL
        })?;
        let mut metadata = ColumnChunkMetaData::builder(column);
        if unique {
            // Hashes do not compress, unless they repeat.
            let is_repeat = |pair: &[Option<&V>]| pair[0].is_some() && pair[0] == pair[1];
            let would_shrink = if self.has_ids {
                values.windows(2).any(is_repeat)
            } else {
                values.iter().any(Option::is_some)
            };
            // An export lays the pages of plain text end to end, so they must all be alike.
            self.is_compressed = is_text || would_shrink;
            self.plain(values, nullable)?;
            metadata = metadata.set_encodings(vec![Encoding::PLAIN, Encoding::RLE]);
        } else {
            let statistics = self.with_dictionary(values, nullable)?;
            metadata = with_dictionary_page(metadata).set_statistics(statistics);
        }
        self.close(metadata.set_num_values(values.len() as i64), values.len())
    }

    fn lists_chunk(
        &mut self,
        column: ColumnDescPtr,
        lists: &TextLists,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        self.is_compressed = true;
        self.set_effort(Effort::FOR_PIECES)?;
        let dictionary = self.compress(&lists.dictionary)?;
        self.add_page(dictionary, lists.dictionary.len(), lists.distinct(), None);

        // Parquet has two levels for each text, and for each empty list: whether it continues a list, and how much of
        // the list, its entry and its text is there.
        let mut repetitions = Vec::new();
        let mut definitions = Vec::new();
        let mut start = 0;
        for &end in &lists.ends {
            let length = end - start;
            start = end;
            repetitions.push(0);
            repetitions.extend(std::iter::repeat_n(1, length.saturating_sub(1)));
            definitions.extend(std::iter::repeat_n(
                if length == 0 { 1 } else { 2 },
                length.max(1),
            ));
        }
        self.page.clear();
        self.put_levels(&repetitions, 1);
        self.put_levels(&definitions, 2);
        self.put_codes(&lists.codes, lists.distinct());
        self.end_page(definitions.len(), Some(Encoding::RLE_DICTIONARY))?;
        let metadata = with_dictionary_page(ColumnChunkMetaData::builder(column));
        self.close(
            metadata.set_num_values(definitions.len() as i64),
            lists.ends.len(),
        )
    }

    /// Lays the pages end to end.
    fn close(
        &mut self,
        mut metadata: ColumnChunkMetaDataBuilder,
        rows: usize,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let is_dictionary = |page: &CompressedPage| page.compressed_page().is_dictionary_page();
        let first_data_page = usize::from(self.pages.first().is_some_and(is_dictionary));
        let room = self
            .pages
            .iter()
            .map(|page| page.compressed_size() + 64)
            .sum();
        let mut sink = TrackedWrite::new(Vec::with_capacity(room));
        let mut uncompressed = 0;
        for (number, page) in self.pages.drain(..).enumerate() {
            let written = SerializedPageWriter::new(&mut sink).write_page(page)?;
            uncompressed += written.uncompressed_size;
            if number == first_data_page {
                metadata = metadata.set_data_page_offset(written.offset as i64);
            }
        }
        let bytes = sink.into_inner()?;
        let metadata = metadata
            .set_compression(if self.is_compressed {
                Compression::ZSTD(ZstdLevel::default())
            } else {
                Compression::UNCOMPRESSED
            })
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64);
        Ok((bytes.into(), super::closed(metadata.build()?, rows as u64)))
    }

    fn plain<V: Value + ?Sized>(
        &mut self,
        mut values: &[Option<&V>],
        nullable: bool,
    ) -> Result<()> {
        while !values.is_empty() {
            let mut bytes = 0;
            let fits = |value: &&Option<&V>| {
                let had_room = bytes < PAGE_BYTES;
                bytes += 4 + value.map_or(0, |value| value.as_ref().len());
                had_room
            };
            let (page, rest) = values.split_at(values.iter().take_while(fits).count());
            self.begin_page(page, nullable);
            self.put_values(page.iter().flatten().map(|value| (*value).as_ref()));
            self.end_page(page.len(), Some(Encoding::PLAIN))?;
            values = rest;
        }
        Ok(())
    }

    fn with_dictionary<V: Value + ?Sized>(
        &mut self,
        values: &[Option<&V>],
        nullable: bool,
    ) -> Result<Statistics> {
        let mut dictionary = IndexSet::with_hasher(foldhash::fast::RandomState::default());
        let mut last = None;
        let mut codes = Vec::with_capacity(values.len());
        for &value in values.iter().flatten() {
            // Rows share their text, so a repeat is mostly the very same one.
            let repeat = last.filter(|&(text, _)| std::ptr::eq(text, value));
            codes.push(
                last.insert(
                    repeat.unwrap_or_else(|| (value, dictionary.insert_full(value).0 as u32)),
                )
                .1,
            );
        }
        self.page.clear();
        self.put_values(dictionary.iter().map(|value| (*value).as_ref()));
        let runs = runs(&codes, |code| *code);
        let changes = values
            .windows(2)
            .filter(|pair| pair[0].is_some() != pair[1].is_some());
        let numbers = runs.as_ref().map_or(codes.len(), |runs| 3 * runs.len());
        self.is_compressed = self.page.len() + numbers + 3 * changes.count() > SMALL_BYTES;
        self.end_page(dictionary.len(), None)?;

        self.begin_page(values, nullable);
        self.put_codes(&codes, dictionary.len());
        self.end_page(values.len(), Some(Encoding::RLE_DICTIONARY))?;
        let bound = |value: Option<&&V>| {
            Some(V::as_ref(value?))
                .filter(|bytes| bytes.len() <= BOUND_BYTES)
                .map(Into::into)
        };
        let (least, greatest) = bound(dictionary.iter().min())
            .zip(bound(dictionary.iter().max()))
            .unzip();
        Ok(Statistics::byte_array(
            least,
            greatest,
            None,
            Some((values.len() - codes.len()) as u64),
            false,
        ))
    }

    /// The numbers of the values in a dictionary of `distinct` ones.
    fn put_codes(&mut self, codes: &[u32], distinct: usize) {
        // Whole bytes need no packing, and zstd takes out the slack.
        let width = (distinct.max(2) - 1).ilog2() as usize / 8 + 1;
        self.page.push(width as u8 * 8);
        if let Some(runs) = runs(codes, |code| *code) {
            return self.put_runs(runs, width);
        }
        put_number(&mut self.page, (codes.len().div_ceil(8) << 1 | 1) as u64);
        let padded = codes
            .iter()
            .chain([&0; 7])
            .take(codes.len().next_multiple_of(8));
        match width {
            1 => self.page.extend(padded.map(|&code| code as u8)),
            _ => self
                .page
                .extend(padded.flat_map(|code| code.to_le_bytes().into_iter().take(width))),
        }
    }

    /// Starts a data page, with a level for each value that says whether it is there.
    fn begin_page<V: ?Sized>(&mut self, values: &[Option<&V>], nullable: bool) {
        self.page.clear();
        if nullable {
            self.put_levels(
                &Vec::from_iter(values.iter().map(|value| value.is_some().into())),
                1,
            );
        }
    }

    /// Their length, and then runs, or else one or two `bits` for each.
    fn put_levels(&mut self, levels: &[u8], bits: usize) {
        let start = self.page.len();
        self.page.extend([0; 4]);
        if let Some(runs) = runs(levels, |level| (*level).into()) {
            self.put_runs(runs, 1);
        } else {
            put_number(&mut self.page, (levels.len().div_ceil(8) << 1 | 1) as u64);
            for eight in levels.chunks(8) {
                let packed = eight
                    .iter()
                    .rev()
                    .fold(0, |packed, level| packed << bits | u16::from(*level));
                self.page.extend_from_slice(&packed.to_le_bytes()[..bits]);
            }
        }
        let length = (self.page.len() - start - 4) as u32;
        self.page[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    /// Each number takes `width` bytes.
    fn put_runs(&mut self, runs: Vec<(usize, u32)>, width: usize) {
        for (length, number) in runs {
            put_number(&mut self.page, (length << 1) as u64);
            self.page.extend_from_slice(&number.to_le_bytes()[..width]);
        }
    }

    fn put_values<'v>(&mut self, values: impl Iterator<Item = &'v [u8]> + Clone) {
        self.page
            .reserve(values.clone().map(|value| 4 + value.len()).sum());
        for value in values {
            if !self.has_ids {
                self.page
                    .extend_from_slice(&(value.len() as u32).to_le_bytes());
            }
            self.page.extend_from_slice(value);
        }
    }

    fn end_page(&mut self, values: usize, encoding: Option<Encoding>) -> Result<()> {
        let page = std::mem::take(&mut self.page);
        let stored = self.compress(&page)?;
        self.add_page(stored, page.len(), values, encoding);
        self.page = page;
        Ok(())
    }

    fn set_effort(&mut self, effort: Effort) -> Result<()> {
        for parameter in [
            CParameter::HashLog(effort.hash_log),
            CParameter::WindowLog(effort.window_log),
            CParameter::MinMatch(effort.shortest_match),
        ] {
            self.compressor.set_parameter(parameter)?;
        }
        Ok(())
    }

    fn compress(&mut self, page: &[u8]) -> Result<Bytes> {
        if !self.is_compressed {
            return Ok(Bytes::copy_from_slice(page));
        }
        self.compressed.clear();
        self.compressed
            .reserve(zstd::zstd_safe::compress_bound(page.len()));
        self.compressor
            .compress_to_buffer(page, &mut self.compressed)?;
        // The writer would not keep so large a buffer anyway.
        if self.compressed.capacity() > KEPT_BYTES {
            return Ok(std::mem::take(&mut self.compressed).into());
        }
        Ok(Bytes::copy_from_slice(&self.compressed))
    }

    /// A page without an encoding is the dictionary.
    fn add_page(
        &mut self,
        buf: Bytes,
        decoded_bytes: usize,
        values: usize,
        encoding: Option<Encoding>,
    ) {
        let num_values = values as u32;
        let def_level_encoding = Encoding::RLE;
        let rep_level_encoding = Encoding::RLE;
        let page = match encoding {
            Some(encoding) => Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding,
                rep_level_encoding,
                statistics: None,
            },
            None => Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            },
        };
        self.pages.push(CompressedPage::new(page, decoded_bytes));
    }
}

fn with_dictionary_page(metadata: ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder {
    let encodings = vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY];
    metadata
        .set_encodings(encodings)
        .set_dictionary_page_offset(Some(0))
}

/// The length and the number of each run of equal numbers, unless they are too short for that to pay.
fn runs<T>(values: &[T], number: impl Fn(&T) -> u32) -> Option<Vec<(usize, u32)>> {
    let most = 1 + values.len() / RUN_LENGTH;
    let all = values.chunk_by(|a, b| number(a) == number(b));
    let runs = Vec::from_iter(
        all.take(most + 1)
            .map(|same| (same.len(), number(&same[0]))),
    );
    (runs.len() <= most).then_some(runs)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::AsArray;
    use arrow::datatypes::{DataType, Field, Schema};

    use crate::parquet::{Source, encode};
    use crate::schema::Values;

    #[test]
    fn the_general_reader_gets_back_what_was_written() {
        let schema = Arc::new(Schema::new(
            ["key", "body"]
                .map(|name| Field::new(name, DataType::Utf8, true))
                .to_vec(),
        ));
        let alone = [0, 1, 2, 256, 257, 65_536, 65_537].map(|distinct| (distinct, 1));
        let in_runs = [1, 3, 257].map(|distinct| (distinct, 200));
        for (distinct, repeats) in alone.into_iter().chain(in_runs) {
            let texts: Vec<String> = (0..distinct)
                .map(|number| "é".repeat(number % 20) + &number.to_string())
                .collect();
            let values: Vec<Option<&str>> = texts
                .iter()
                .flat_map(|text| [Some(&**text), None, Some(text)])
                .flat_map(|value| std::iter::repeat_n(value, repeats))
                .chain([None])
                .collect();
            let file = encode(
                schema.clone(),
                &[Values::Texts(values.clone()), Values::Texts(values.clone())],
            )
            .unwrap();
            for column in Source::in_memory(file)
                .unwrap()
                .row_group(0, None)
                .unwrap()
                .columns()
            {
                assert!(
                    column.as_string::<i32>().iter().eq(values.iter().copied()),
                    "{distinct} distinct values"
                );
            }
        }
    }
}
