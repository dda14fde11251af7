//! The Arrow schema, encoder and decoder of each row type, made from the declarations in [`runlake_formats::rows`].

use std::borrow::Cow;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use runlake_formats::id::Id;
use runlake_formats::rows::*;
use runlake_formats::text::Text;
use runlake_json::time::Time;

use super::{Column, Declaration, Stored, Table, Value, Values, shorthand};
use crate::{Error, Result};

/// Implements [`Stored`] for the row type of one declaration.
macro_rules! table {
    (
        $(#[doc = $about:literal])* $table:ident $name:literal => $row:ident $(<$a:lifetime>)? {
            $($(#[doc = $doc:literal])* $column:ident: $type:ty $(=> $text:ident)?,)*
        }
        $(hidden {
            $($(#[doc = $note:literal])* $hidden:ident: $hidden_type:ty,)*
        })?
    ) => {
        table!(
            @stored ($($a)? 'any) $row $(<$a>)?, $table, $name, concat!($($about),*),
            [$($(table!(@$text $column),)?)*],
            $($column: $type: write: Some(concat!($($doc),*)),)*
            $($($hidden: $hidden_type: write_hidden: None,)*)?
        );
    };
    (@encoded Sightings $rows:ident $columns:ident) => {{
        let mut columns = $columns;
        shorthand::shorten($rows, &mut columns);
        columns
    }};
    (@encoded $table:ident $rows:ident $columns:ident) => {
        $columns
    };
    (@decoded Sightings $row:expr) => {
        shorthand::complete($row)
    };
    (@decoded $table:ident $row:expr) => {
        $row
    };
    (@text $column:ident) => {
        stringify!($column)
    };
    (
        @stored ($a:lifetime $($unused:lifetime)?) $row:ty, $table:ident, $name:literal, $about:expr,
        $text_columns:expr,
        $($column:ident: $type:ty: $write:ident: $doc:expr,)*
    ) => {
        impl<$a> Stored<$a> for $row {
            const TABLE: Table = Table::$table;

            fn declaration() -> Declaration {
                let columns = vec![$(field::<$type>(stringify!($column), $doc)),*];
                Declaration { name: $name, about: $about, columns, text_columns: &$text_columns }
            }

            fn encode<'r>(rows: &[&'r Self]) -> Vec<Values<'r>> {
                let columns = vec![$(Value::$write(rows.iter().map(|&row| row.$column.value()))),*];
                table!(@encoded $table rows columns)
            }

            fn encode_column<'r>(rows: &[&'r Self], name: &str) -> Option<Values<'r>> {
                match name {
                    $(stringify!($column) => Some(Value::$write(rows.iter().map(|&row| row.$column.value()))),)*
                    _ => None,
                }
            }

            fn decode(batch: &$a RecordBatch) -> Result<Vec<Self>> {
                $(let mut $column = values::<$type>(batch, stringify!($column))?;)*
                let mut next = || {
                    Some(table!(@decoded $table Self { $($column: Column::from_value($column.next().flatten())?),* }))
                };
                let rows: Option<_> = (0..batch.num_rows()).map(|_| next()).collect();
                rows.ok_or_else(|| Error::invalid(concat!("a row of ", $name, " lacks a required value")))
            }
        }
    };
}

runlake_formats::for_each_public_table!(table);
runlake_formats::for_each_hidden_table!(table);

/// A column without a description is hidden.
fn field<'a, C: Column<'a>>(
    name: &str,
    about: Option<&'static str>,
) -> (Field, Option<&'static str>) {
    let data_type = about.map_or_else(C::Value::hidden_type, |_| C::Value::data_type());
    (Field::new(name, data_type, C::NULLABLE), about)
}

/// One column of a batch that need not have the others.
pub fn column<'a, C: Column<'a>>(batch: &'a RecordBatch, name: &str) -> Result<Vec<C>> {
    let values: Option<_> = values::<C>(batch, name)?.map(C::from_value).collect();
    values.ok_or_else(|| Error::invalid(format!("the column `{name}` lacks a required value")))
}

/// The values of a column; none at all if the file is older than the column.
fn values<'a, C: Column<'a>>(
    batch: &'a RecordBatch,
    name: &str,
) -> Result<std::vec::IntoIter<Option<C::Value>>> {
    let values = match batch.column_by_name(name) {
        Some(array) => C::Value::read(array),
        None => C::NULLABLE.then(Vec::new),
    };
    values
        .map(Vec::into_iter)
        .ok_or_else(|| Error::invalid(format!("the column `{name}` is missing or of another type")))
}
