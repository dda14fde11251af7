//! Reading a Parquet file a row group at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt64Array, new_null_array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use super::{copier, copy_row_group, ranges, slice};
use crate::Result;
use crate::schema::{Column, column};
use crate::sealed::{Files, Sealed};
use crate::texts::{Assembler, Layout, PIECES, TextFiles};

/// Compressed pages of plain text.
pub(crate) struct Pages {
    pub(crate) bytes: Bytes,
    pub(crate) decoded_bytes: usize,
}

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A Parquet file whose bytes come from anywhere.
pub struct Source {
    metadata: ArrowReaderMetadata,
    /// The columns of its table today, of which an older file may lack some.
    current: Option<SchemaRef>,
    assembler: Option<Assembler>,
    read: Box<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>,
}

impl Source {
    /// `footer` is any end of the file that includes its metadata.
    pub fn new(
        footer: &Bytes,
        read: impl Fn(Range<u64>) -> Result<Bytes> + Send + Sync + 'static,
    ) -> Result<Self> {
        let metadata: ParquetMetaData = ParquetMetaDataReader::new().parse_and_finish(footer)?;
        Ok(Self {
            metadata: ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?,
            current: None,
            assembler: None,
            read: Box::new(read),
        })
    }

    pub(crate) fn in_memory(file: Bytes) -> Result<Self> {
        Self::new(&file.clone(), move |range| slice(&file, range))
    }

    /// A file of `size` bytes, whose footer is yet to be found.
    pub fn ranged(
        size: u64,
        read: impl Fn(Range<u64>) -> Result<Bytes> + Send + Sync + 'static,
    ) -> Result<Self> {
        let end = read(size.saturating_sub(8)..size)?;
        let length = end
            .first_chunk()
            .map_or(0, |length| u32::from_le_bytes(*length));
        Self::new(
            &read(size.saturating_sub(8 + u64::from(length))..size)?,
            read,
        )
    }

    pub fn sealed(file: Arc<Sealed>) -> Result<Self> {
        Self::new(&file.footer.clone(), move |range| file.read(range))
    }

    /// Reads as null each column of `layout` that the file lacks, as one that is older than the column does.
    pub(crate) fn with_layout(mut self, layout: Layout) -> Result<Self> {
        let current = layout.schema();
        // A view into its page spares the copy of a text for each row that has it.
        let viewed = |field: &FieldRef| match current.field_with_name(field.name()) {
            Ok(wanted) if *wanted.data_type() == DataType::Utf8View => wanted.clone(),
            _ => Field::clone(field),
        };
        let schema = Schema::new(Vec::from_iter(
            self.metadata.schema().fields().iter().map(viewed),
        ));
        if schema.fields() != self.metadata.schema().fields() {
            let options = ArrowReaderOptions::new().with_schema(schema.into());
            self.metadata =
                ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)?;
        }
        self.current = Some(current);
        Ok(self)
    }

    /// Gives the rows of its table as users see them, without the hidden columns that they are assembled from.
    pub(crate) fn assembled_by(self, assembler: Option<Assembler>) -> Self {
        Self { assembler, ..self }
    }

    pub fn rows(&self, group: usize) -> usize {
        self.metadata.metadata().row_group(group).num_rows() as usize
    }

    fn has_current_columns(&self) -> bool {
        let names = |schema: &SchemaRef| {
            schema
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect::<Vec<_>>()
        };
        self.current
            .as_ref()
            .is_none_or(|current| names(current) == names(self.metadata.schema()))
    }

    /// The size of a row group once it is decoded.
    pub fn decoded_bytes(&self, group: usize) -> usize {
        self.metadata.metadata().row_group(group).total_byte_size() as usize
    }

    /// The same for one of its columns.
    pub(crate) fn decoded_bytes_of(&self, group: usize, name: &str) -> usize {
        let columns = self.metadata.metadata().row_group(group).columns().iter();
        let own = columns.filter(|column| {
            column
                .column_path()
                .parts()
                .first()
                .is_some_and(|root| root == name)
        });
        own.map(|column| column.uncompressed_size() as usize).sum()
    }

    /// How many rows of a row group make about `bytes` once they are decoded.
    pub fn rows_in(&self, group: usize, bytes: usize) -> usize {
        (self.rows(group).saturating_mul(bytes) / self.decoded_bytes(group).max(1)).max(1)
    }

    /// A column's pages as they are, if they are whole and can follow those of any other row group in a column like `field`.
    pub(crate) fn pages(&self, group: usize, field: &FieldRef) -> Result<Option<Pages>> {
        let is_alike = |column: &&ColumnChunkMetaData| {
            column.column_path().parts() == [field.name().as_str()]
                && column.column_type() == parquet::basic::Type::BYTE_ARRAY
                && column.column_descr().max_def_level() == i16::from(field.is_nullable())
                && matches!(column.compression(), Compression::ZSTD(_))
                && column
                    .encodings()
                    .all(|encoding| matches!(encoding, Encoding::PLAIN | Encoding::RLE))
                && column.dictionary_page_offset().is_none()
        };
        let Some(column) = self
            .metadata
            .metadata()
            .row_group(group)
            .columns()
            .iter()
            .find(is_alike)
        else {
            return Ok(None);
        };
        if !self.is_whole(group, field.name())? {
            return Ok(None);
        }
        let (start, length) = column.byte_range();
        Ok(Some(Pages {
            bytes: (self.read)(start..start + length)?,
            decoded_bytes: column.uncompressed_size() as usize,
        }))
    }

    /// Whether the stored values of a column are those that users see.
    fn is_whole(&self, group: usize, column: &str) -> Result<bool> {
        let Some(assembler) = &self.assembler else {
            return Ok(true);
        };
        let mut signs = assembler.layout.ingredients(column).to_vec();
        signs.retain(|name| self.metadata.schema().index_of(name).is_ok());
        // These are too large to be read for this. A temporary store has neither.
        if signs.contains(&PIECES) || signs.contains(&"texts") {
            return Ok(false);
        }
        if signs.is_empty() {
            return Ok(true);
        }
        let signs = self.row_group(group, Some(&signs))?;
        Ok(signs
            .columns()
            .iter()
            .all(|sign| sign.null_count() == sign.len()))
    }

    pub fn row_groups(&self) -> Range<usize> {
        0..self.metadata.metadata().num_row_groups()
    }

    /// One row group, with the named columns or else all. A batch has at most `rows`, and a few MiB of whole bodies.
    pub fn batches(&self, group: usize, columns: Option<&[&str]>, rows: usize) -> Result<Batches> {
        self.assembled(columns, |stored| {
            Ok(Box::new(self.stored_batches(group, stored, rows)?))
        })
    }

    /// The same for some `rows` of it, in that order. The texts of the others are not put together.
    pub fn take(&self, group: usize, columns: Option<&[&str]>, rows: &[usize]) -> Result<Batches> {
        let rows = UInt64Array::from_iter_values(rows.iter().map(|row| *row as u64));
        self.assembled(columns, |stored| {
            let all = self.stored_batches(group, stored, usize::MAX)?;
            Ok(Box::new(
                all.map(move |all| Ok(take_record_batch(&all?, &rows)?)),
            ))
        })
    }

    /// The same for the rows of all row groups whose value in the column `name` is wanted.
    pub fn rows_where<V: for<'a> Column<'a>>(
        &self,
        name: &str,
        is_wanted: impl Fn(&V) -> bool,
        columns: Option<&[&str]>,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for group in self.row_groups() {
            let values = column::<V>(&self.row_group(group, Some(&[name]))?, name)?;
            let rows = Vec::from_iter((0..values.len()).filter(|row| is_wanted(&values[*row])));
            if !rows.is_empty() {
                self.take(group, columns, &rows)?
                    .try_for_each(|batch| take(batch?))?;
            }
        }
        Ok(())
    }

    /// `columns` as users see them. `read` gives the stored ones that it is asked for.
    fn assembled(
        &self,
        columns: Option<&[&str]>,
        read: impl FnOnce(Option<&[&str]>) -> Result<Batches>,
    ) -> Result<Batches> {
        let Some((mut assembler, current)) = self.assembler.clone().zip(self.current.as_ref())
        else {
            return read(columns);
        };
        let layout = assembler.layout;
        let names = || current.fields().iter().map(|field| field.name().as_str());
        let is_ingredient =
            |name: &str| names().any(|column| layout.ingredients(column).contains(&name));
        let is_wanted = |name: &&str| {
            columns.map_or_else(|| !is_ingredient(name), |columns| columns.contains(name))
        };
        let wanted = Vec::from_iter(names().filter(is_wanted));
        let mut stored = read(Some(&layout.with_ingredients(&wanted)))?;
        let wanted = Vec::from_iter(wanted.into_iter().map(String::from));
        let mut slices = Vec::new().into_iter();
        let mut next = move || loop {
            if let Some(slice) = slices.next() {
                return assembler.assemble(&slice, &wanted).map(Some);
            }
            match stored.next() {
                Some(batch) => slices = assembler.slices(batch?, &wanted)?.into_iter(),
                None => return Ok(None),
            }
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn stored_batches(
        &self,
        group: usize,
        columns: Option<&[&str]>,
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let schema = self.metadata.parquet_schema();
        // By position, since a name may hold a dot.
        let fields = schema.root_schema().get_fields().iter().enumerate();
        let roots = fields
            .filter(|(_, field)| columns.is_none_or(|columns| columns.contains(&field.name())));
        let mask = ProjectionMask::roots(schema, roots.map(|(position, _)| position));
        let leaves = self
            .metadata
            .metadata()
            .row_group(group)
            .columns()
            .iter()
            .enumerate();
        let leaves = leaves.filter(|(leaf, _)| mask.leaf_included(*leaf));
        let ranges = ranges(leaves.map(|(_, column)| column), 16 << 10);
        let fetched = self.fetch(ranges)?;
        let current = if self.has_current_columns() {
            None
        } else {
            self.current.as_ref()
        };
        let wanted: Option<Vec<FieldRef>> = current.map(|current| {
            let is_wanted = |field: &&FieldRef| {
                columns.is_none_or(|columns| columns.contains(&field.name().as_str()))
            };
            current.fields().iter().filter(is_wanted).cloned().collect()
        });
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, self.metadata.clone());
        Ok(builder
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(rows)
            .build()?
            .map(move |batch| match &wanted {
                Some(fields) => with_columns(&batch?, fields),
                None => Ok(batch?),
            }))
    }

    /// A file that has one of its row groups, which is not decoded for this.
    pub(crate) fn copy_of(&self, group: usize) -> Result<Bytes> {
        let metadata = self.metadata.metadata();
        let ranges = ranges(metadata.row_group(group).columns().iter(), 0);
        let mut file = copier(Vec::new(), metadata)?;
        copy_row_group(&mut file, &self.fetch(ranges)?, metadata.row_group(group))?;
        Ok(file.into_inner()?.into())
    }

    fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Fetched> {
        let fetched = ranges
            .into_iter()
            .map(|range| Ok((range.start, (self.read)(range)?)));
        Ok(Fetched(fetched.collect::<Result<_>>()?))
    }

    /// One row group as one batch. The bodies of `documents` may be too large for that.
    pub fn row_group(&self, group: usize, columns: Option<&[&str]>) -> Result<RecordBatch> {
        self.concat(self.batches(group, columns, usize::MAX)?)
    }

    /// Some of its batches as one.
    pub fn concat(&self, batches: Batches) -> Result<RecordBatch> {
        let mut batches = batches.collect::<Result<Vec<_>>>()?;
        match &batches[..] {
            [] => Ok(RecordBatch::new_empty(self.metadata.schema().clone())),
            [_] => Ok(batches.remove(0)),
            [first, ..] => Ok(concat_batches(first.schema_ref(), &batches)?),
        }
    }

    /// Every row group, each as one batch unless it has too much of whole bodies.
    pub fn scan<'c>(
        self,
        columns: Option<&'c [&'c str]>,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<'c> {
        self.row_groups().flat_map(move |group| {
            let batches = self.batches(group, columns, usize::MAX);
            batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })
    }
}

/// `batch` with exactly `fields`, which are null where it lacks them.
fn with_columns(batch: &RecordBatch, fields: &[FieldRef]) -> Result<RecordBatch> {
    let column = |field: &FieldRef| match batch.schema_ref().column_with_name(field.name()) {
        Some((place, own)) => (own.clone(), batch.column(place).clone()),
        None => (
            Field::clone(field),
            new_null_array(field.data_type(), batch.num_rows()),
        ),
    };
    let (fields, columns): (Vec<_>, Vec<_>) = fields.iter().map(column).unzip();
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

/// Some ranges of a file, each with its offset.
struct Fetched(Vec<(u64, Bytes)>);

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0
            .last()
            .map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl Fetched {
    fn from(&self, offset: u64, at_least: usize) -> Result<Bytes, ParquetError> {
        let holds = |(start, bytes): &&(u64, Bytes)| {
            *start <= offset && offset + at_least as u64 <= start + bytes.len() as u64
        };
        let (start, bytes) = self
            .0
            .iter()
            .find(holds)
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))?;
        Ok(bytes.slice((offset - start) as usize..))
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start, 1)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.from(start, length)?.slice(..length))
    }
}

impl TextFiles for Files {
    fn group_with(
        &self,
        file: &str,
        layout: Layout,
        column: &str,
        row: u64,
    ) -> Result<Option<(u64, RecordBatch)>> {
        let source = Source::sealed(self.open(file)?)?.with_layout(layout)?;
        let mut start = 0;
        for group in source.row_groups() {
            let end = start + source.rows(group) as u64;
            if row < end {
                return Ok(Some((start, source.row_group(group, Some(&[column]))?)));
            }
            start = end;
        }
        Ok(None)
    }
}
