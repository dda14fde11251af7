//! The token and cost table as an Excel workbook.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use runlake_formats::text::clip;
use runlake_store::{Error, Result};
use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Workbook, Worksheet};

use super::{Cell, UsageTable};
use crate::batches::workbook::{CELL_BYTES, WIDEST_COLUMN, failed};

/// Excel's limit, with room for the total and the notes.
const MAX_ROWS: usize = 1_048_000;

impl UsageTable {
    /// The bytes of an `.xlsx` file with the columns of [`Self::to_batch`], a total row, and the notes below it.
    pub fn to_workbook(&self) -> Result<Vec<u8>> {
        let mut lines = self.lines();
        if lines.len() > MAX_ROWS {
            return Err(Error::invalid(format!(
                "the table has more than the {MAX_ROWS} rows that a sheet can take; write it as .csv"
            )));
        }
        let mut total = self.total_line(&lines);
        match total.cells.first_mut() {
            Some(first) => *first = Cell::Known(0, "total".into()),
            // The one row is the total.
            None => lines.clear(),
        }
        lines.push(total);
        let batch = self.batch_of(&lines)?;
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet();
        for ((field, column), place) in batch.schema().fields().iter().zip(batch.columns()).zip(0..)
        {
            self.write_column(sheet, place, field.name(), column)?;
        }
        let notes = [format!("Calls {}", self.scope.join(", "))]
            .into_iter()
            .chain(self.notes());
        for (note, row) in notes.zip(lines.len() as u32 + 2..) {
            sheet
                .write_string(row, 0, clip(&note, CELL_BYTES))
                .map_err(failed)?;
        }
        sheet
            .set_name("Usage")
            .and_then(|sheet| sheet.set_freeze_panes(1, 0))
            .map_err(failed)?;
        sheet.set_landscape().set_print_fit_to_pages(1, 0);
        workbook.save_to_buffer().map_err(failed)
    }

    /// Its last value is the total.
    fn write_column(
        &self,
        sheet: &mut Worksheet,
        place: u16,
        name: &str,
        column: &dyn Array,
    ) -> Result<()> {
        let zeros = "0".repeat(self.places() as usize);
        let format = match column.data_type() {
            DataType::Utf8 => Format::new().set_num_format("@"),
            DataType::Int64 => Format::new().set_num_format("#,##0"),
            DataType::Float64 => Format::new().set_num_format("0.0"),
            _ => Format::new().set_num_format(format!("\"$\"#,##0.{zeros}")),
        };
        let total = format.clone().set_bold().set_border_top(FormatBorder::Thin);
        let format_of = |row: u32| {
            if row as usize == column.len() {
                &total
            } else {
                &format
            }
        };
        let mut heading = Format::new()
            .set_bold()
            .set_border_bottom(FormatBorder::Thin);
        let mut width = name.len();
        if let Some(texts) = column.as_string_opt::<i32>() {
            for (text, row) in texts.iter().zip(1..) {
                let text = text.unwrap_or(
                    if row as usize == column.len() || usize::from(place) >= self.names.len() {
                        ""
                    } else {
                        "(none)"
                    },
                );
                width = width.max(text.chars().count());
                sheet
                    .write_string_with_format(row, place, clip(text, CELL_BYTES), format_of(row))
                    .map_err(failed)?;
            }
        } else {
            heading = heading.set_align(FormatAlign::Right);
            let numbers = arrow::compute::cast(column, &DataType::Float64)?;
            for (number, row) in numbers.as_primitive::<Float64Type>().iter().zip(1..) {
                // A number that does not fit is shown as hashes.
                width = width.max(
                    format!("{:.0}", number.unwrap_or(0.0)).len() * 4 / 3
                        + "$.".len()
                        + zeros.len(),
                );
                sheet
                    .write_with_format(row, place, number, format_of(row))
                    .map_err(failed)?;
            }
        }
        sheet
            .write_string_with_format(0, place, clip(name, CELL_BYTES), &heading)
            .map_err(failed)?;
        sheet
            .set_column_width(place, width.min(WIDEST_COLUMN) as f64 + 2.0)
            .map(drop)
            .map_err(failed)
    }
}
