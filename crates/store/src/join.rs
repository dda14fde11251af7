//! Joining Parquet files without decoding them.

use std::io::Write;

use bytes::Bytes;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::parquet::{copier, copy_row_group, ranges, slice};
use crate::{Error, Result};

/// One file with the row groups of `files`: the parts of all that comes before its metadata, and the rest.
/// The parts are slices of `files`.
pub(super) fn join(files: &[&Bytes]) -> Result<(Vec<Bytes>, Bytes)> {
    let (first, rest) = files
        .split_first()
        .ok_or_else(|| Error::internal("a file without rows"))?;
    if rest.is_empty() {
        return split_footer(Bytes::clone(first)).map(|(body, footer)| (vec![body], footer));
    }
    let mut parts = vec![Bytes::from_static(b"PAR1")];
    let mut all_metadata = Vec::new();
    for file in files {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(*file)?;
        let columns = metadata
            .row_groups()
            .iter()
            .flat_map(|group| group.columns());
        for range in ranges(columns, 0) {
            parts.push(slice(file, range)?);
        }
        all_metadata.push(metadata);
    }
    let tail = Tail {
        skipped: parts.iter().map(Bytes::len).sum(),
        bytes: Vec::new(),
    };
    let mut joined = copier(tail, &all_metadata[0])?;
    for (file, metadata) in files.iter().zip(&all_metadata) {
        for group in metadata.row_groups() {
            copy_row_group(&mut joined, *file, group)?;
        }
    }
    Ok((parts, joined.into_inner()?.bytes.into()))
}

/// Keeps what is written to it after the first bytes.
struct Tail {
    skipped: usize,
    bytes: Vec<u8>,
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let skipped = self.skipped.min(bytes.len());
        self.skipped -= skipped;
        self.bytes.extend_from_slice(&bytes[skipped..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Cuts a file into all that comes before its metadata, and the rest.
fn split_footer(mut file: Bytes) -> Result<(Bytes, Bytes)> {
    let length = file
        .last_chunk::<8>()
        .map(|end| u32::from_le_bytes([end[0], end[1], end[2], end[3]]) as usize + 8);
    let body = length
        .and_then(|length| file.len().checked_sub(length))
        .ok_or_else(|| Error::internal("not a Parquet file"))?;
    Ok((file.split_to(body), file))
}
