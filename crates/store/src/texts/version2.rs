//! Reading the texts of a store in format version 2, until its first write migrates it.
//!
//! ```text
//! documents   texts   the contents of the record's messages, each followed by a zero byte but the last
//!             title, summary, body   with holes where they quote `texts`
//!             holes   for each: its column times 16 plus its spelling; the stored bytes since the column's last hole;
//!                     its start in `texts`; its length there. All are LEB128 numbers.
//!             tail    an end of the body that many records share, and that the stored body lacks
//! messages    text_row, text_start, text_length   in place of `content`
//! ```

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field};
use runlake_json::json::spelling::Spelling;

use super::column::Column;
use super::{Fetcher, Layout, array, lost, strings};
use crate::schema::{Table, column};
use crate::{Result, leb128};

const COLUMNS_WITH_HOLES: [&str; 3] = ["title", "summary", "body"];
const CONTENT: [&str; 3] = ["text_row", "text_start", "text_length"];

pub(super) fn ingredients(table: Table, column: &str) -> &'static [&'static str] {
    match (table, column) {
        (Table::Documents, "title" | "summary") => &["texts", "holes"],
        (Table::Documents, "body") => &["texts", "holes", "tail"],
        (Table::Messages, "content") => &CONTENT,
        _ => &[],
    }
}

pub(super) fn fields(table: Table) -> Vec<Field> {
    match table {
        Table::Documents => vec![
            Field::new("texts", DataType::Utf8View, true),
            Field::new("holes", DataType::Binary, true),
            Field::new("tail", DataType::Utf8View, true),
        ],
        Table::Messages => CONTENT
            .map(|name| Field::new(name, DataType::Int64, true))
            .into(),
        _ => Vec::new(),
    }
}

/// The whole values of the columns `names` of `documents`.
pub(super) fn document_columns<'n>(
    stored: &RecordBatch,
    names: &[&'n str],
) -> Result<Vec<(&'n str, Column)>> {
    let mut columns = Vec::new();
    for &name in names {
        let number = COLUMNS_WITH_HOLES
            .iter()
            .position(|column| *column == name)
            .ok_or_else(lost)?;
        let holes = array(stored, "holes")?
            .as_binary_opt::<i32>()
            .ok_or_else(lost)?;
        let values = strings(stored, name)?;
        let texts = strings(stored, "texts")?;
        let tails = match name {
            "body" => strings(stored, "tail")?,
            _ => vec![None; holes.len()],
        };
        let mut whole = Column::new(values.len(), 0);
        for (row, holes) in holes.iter().enumerate() {
            let [value, texts, tail] =
                [values[row], texts[row], tails[row]].map(Option::unwrap_or_default);
            whole.set(row, |out| {
                fill_holes(value, number, holes.unwrap_or_default(), texts, out)
                    .ok_or_else(lost)?;
                out.push_str(tail);
                Ok(())
            })?;
        }
        columns.push((name, whole));
    }
    Ok(columns)
}

fn fill_holes(
    mut value: &str,
    column: usize,
    mut holes: &[u8],
    texts: &str,
    out: &mut String,
) -> Option<()> {
    while !holes.is_empty() {
        let [kind, gap, start, length] =
            [(); 4].map(|()| usize::try_from(leb128::take_number(&mut holes)?).ok());
        if kind? >> 4 == column {
            let (before, after) = value.split_at_checked(gap?)?;
            out.push_str(before);
            let text = texts.get(start?..)?.get(..length?)?;
            Spelling::from_number(kind? as u8).write(text, out).ok()?;
            value = after;
        }
    }
    out.push_str(value);
    Some(())
}

/// The whole column `content` of `messages`, if it is among `names`.
pub(super) fn contents<'n>(
    stored: &RecordBatch,
    names: &[&'n str],
    layout: Layout,
    fetcher: &mut Fetcher,
) -> Result<Vec<(&'n str, Column)>> {
    let [name] = *names else {
        return Ok(Vec::new());
    };
    let [documents, starts, lengths] = CONTENT.map(|name| column::<Option<i64>>(stored, name));
    let (documents, starts, lengths) = (documents?, starts?, lengths?);
    let own = strings(stored, name)?;
    let mut whole = Column::new(own.len(), 0);
    // In this order no row group is read twice.
    let mut rows = Vec::from_iter(0..own.len());
    rows.sort_by_key(|row| documents[*row]);
    for row in rows {
        let content = match (own[row], documents[row]) {
            (Some(own), _) => own,
            (None, None) => continue,
            (None, Some(document)) => {
                let (in_group, group) = fetcher.group_with(layout, "texts", document as u64)?;
                let texts = array(group, "texts")?
                    .as_string_view_opt()
                    .ok_or_else(lost)?;
                let texts = texts.value((document as u64 - in_group.start) as usize);
                let content = || {
                    texts
                        .get(starts[row]? as usize..)?
                        .get(..lengths[row]? as usize)
                };
                content().ok_or_else(lost)?
            }
        };
        whole.set(row, |out| {
            out.push_str(content);
            Ok(())
        })?;
    }
    Ok(vec![(name, whole)])
}
