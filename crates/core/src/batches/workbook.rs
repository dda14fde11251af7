//! A query's result as an Excel workbook, in which no text can become a formula.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use runlake_formats::text::{clip, grouped};
use runlake_json::time::MICROS_PER_DAY;
use runlake_store::{Error, Result};
use rust_xlsxwriter::{Format, FormatBorder, Workbook, Worksheet, XlsxError};

use super::BatchStream;

/// Excel's limits on a cell and on a sheet.
pub(crate) const CELL_BYTES: usize = 32_767;
const MAX_ROWS: usize = 1_048_575;
/// Excel has no more digits, and would change an id.
const LARGEST_WHOLE: f64 = 999_999_999_999_999.0;
/// Excel counts days from 1900, with a leap day too many at the start, and up to the year 9999.
const DAY_OF_1970: f64 = 25_569.0;
const DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;
pub(crate) const WIDEST_COLUMN: usize = 60;

pub(crate) fn failed(error: XlsxError) -> Error {
    Error::invalid(format!("cannot make the workbook: {error}"))
}

/// Writes `batches` as one sheet, and returns the number of rows. Times are in UTC, as in a CSV file.
pub async fn write_workbook(batches: BatchStream, sink: &mut (dyn Write + Send)) -> Result<usize> {
    let mut batches = batches.printable();
    let schema = batches.schema();
    let mut workbook = Workbook::new();
    let sheet = workbook
        .add_worksheet_with_constant_memory()
        .map_err(failed)?;
    let heading = Format::new()
        .set_bold()
        .set_border_bottom(FormatBorder::Thin);
    let mut widths = Vec::new();
    for (field, place) in schema.fields().iter().zip(0..) {
        sheet
            .write_string_with_format(0, place, fitted(field.name()), &heading)
            .map_err(failed)?;
        widths.push(field.name().chars().count());
    }
    let mut rows = 0;
    while let Some(batch) = batches.next_batch().await? {
        if rows + batch.num_rows() > MAX_ROWS {
            return Err(Error::invalid(format!(
                "the result has more than the {} rows that a sheet can take; write it as .csv or .parquet",
                grouped(MAX_ROWS)
            )));
        }
        let options = FormatOptions::default();
        let columns = batch
            .columns()
            .iter()
            .map(|array| Column::new(array, &options));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            rows += 1;
            for ((column, width), place) in columns.iter().zip(&mut widths).zip(0..) {
                *width = column.write(row, sheet, (rows as u32, place))?.max(*width);
            }
        }
    }
    for (width, place) in widths.into_iter().zip(0..) {
        sheet
            .set_column_width(place, width.min(WIDEST_COLUMN) as f64 + 2.0)
            .map_err(failed)?;
    }
    sheet.set_freeze_panes(1, 0).map_err(failed)?;
    workbook.save_to_writer(sink).map_err(failed)?;
    Ok(rows)
}

/// A text that is too long for a cell ends by saying so.
fn fitted(text: &str) -> std::borrow::Cow<'_, str> {
    if text.len() <= CELL_BYTES || text.encode_utf16().count() <= CELL_BYTES {
        return text.into();
    }
    let note = format!(
        " [cut to fit the cell, from {} characters]",
        grouped(text.chars().count())
    );
    format!("{}{note}", clip(text, CELL_BYTES - note.len())).into()
}

struct Column<'a> {
    array: &'a ArrayRef,
    texts: ArrayFormatter<'a>,
    /// Those of its values that Excel can hold as numbers. The others are written as text.
    numbers: Float64Array,
    format: Format,
    /// That of the numbers, where their format fixes it.
    width: usize,
}

impl<'a> Column<'a> {
    fn new(array: &'a ArrayRef, options: &'a FormatOptions) -> Result<Self> {
        let floats = || {
            Ok::<_, Error>(
                cast(array, &DataType::Float64)?
                    .as_primitive::<Float64Type>()
                    .clone(),
            )
        };
        let (numbers, layout) = match array.data_type() {
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                (days(array, MICROS_PER_DAY)?, "yyyy-mm-dd hh:mm:ss")
            }
            DataType::Date32 => (days(array, 1)?, "yyyy-mm-dd"),
            whole if whole.is_integer() => (
                floats()?.unary_opt(|number| (number.abs() <= LARGEST_WHOLE).then_some(number)),
                "0",
            ),
            other if other.is_numeric() => (
                floats()?.unary_opt(|number| number.is_finite().then_some(number)),
                "General",
            ),
            _ => (Float64Array::new_null(array.len()), "@"),
        };
        Ok(Self {
            array,
            texts: ArrayFormatter::try_new(array, options)?,
            numbers,
            format: Format::new().set_num_format(layout),
            width: if array.data_type().is_temporal() {
                layout.len()
            } else {
                0
            },
        })
    }

    /// Writes its value in `row` to the cell at `(line, place)`, and returns about how wide that is.
    fn write(&self, row: usize, sheet: &mut Worksheet, (line, place): (u32, u16)) -> Result<usize> {
        if self.array.is_null(row) {
            return Ok(0);
        }
        if let Some(flags) = self.array.as_boolean_opt() {
            sheet
                .write_boolean(line, place, flags.value(row))
                .map_err(failed)?;
            return Ok("FALSE".len());
        }
        if self.numbers.is_valid(row) {
            let number = self.numbers.value(row);
            sheet
                .write_number_with_format(line, place, number, &self.format)
                .map_err(failed)?;
            // A number that does not fit is shown as hashes.
            return Ok(self.width.max(number.abs().log10() as usize + 2).max(10));
        }
        let text = self.texts.value(row).try_to_string()?;
        sheet
            .write_string(line, place, fitted(&text))
            .map_err(failed)?;
        Ok(text.len())
    }
}

/// Dates or times as Excel counts them. `array` has so many units `per_day` since 1970.
fn days(array: &ArrayRef, per_day: i64) -> Result<Float64Array> {
    let units = cast(array, &DataType::Int64)?;
    Ok(units.as_primitive::<Int64Type>().unary_opt(|units| {
        let day = units as f64 / per_day as f64 + DAY_OF_1970;
        DAYS.contains(&day).then_some(day)
    }))
}
