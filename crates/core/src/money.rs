//! Sums of money, which are billionths of a dollar, as text and as Arrow.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::DataType;
use runlake_formats::text::grouped;

/// Billionths of a dollar, rounded to `places`.
pub fn dollars(nanos: i128, places: u32) -> String {
    let unit = 10_i128.pow(9 - places);
    let scale = 10_i128.pow(places);
    let rounded = (nanos.abs() + unit / 2) / unit;
    format!(
        "{}${}.{:0width$}",
        if nanos < 0 && rounded > 0 { "-" } else { "" },
        grouped(rounded / scale),
        rounded % scale,
        width = places as usize
    )
}

/// The same with a plus before a gain.
pub(crate) fn signed_dollars(nanos: i128, places: u32) -> String {
    let text = dollars(nanos, places);
    if nanos > 0 && text != dollars(0, places) {
        format!("+{text}")
    } else {
        text
    }
}

pub(crate) fn money_column(sums: impl Iterator<Item = Option<i128>>) -> ArrayRef {
    Arc::new(Decimal128Array::from_iter(sums).with_data_type(DataType::Decimal128(28, 9)))
}
