//! Values and rows in the protocol's text and binary forms.

use bytes::{BufMut, BytesMut};
use pgwire::api::Type;
use pgwire::error::PgWireResult;

use super::refusal;
use crate::postgres::types::TYPES;
use crate::postgres::{Datum, Numeric};

/// Binary dates and times count from the year 2000.
pub(super) const DAYS_TO_2000: i32 = 10_957;
pub(super) const MICROS_TO_2000: i64 = DAYS_TO_2000 as i64 * 86_400_000_000;

/// A column of a result.
#[derive(Debug, Clone)]
pub(super) struct Heading {
    pub(super) name: String,
    pub(super) kind: Type,
}

/// PostgreSQL's text cannot hold NUL, and clients would cut it off there.
fn text(value: &Datum) -> String {
    let text = value.to_string();
    if text.contains('\0') {
        text.replace('\0', "\u{fffd}")
    } else {
        text
    }
}

/// Adds `value` after its length.
pub(super) fn field(
    out: &mut BytesMut,
    value: &Datum,
    kind: &Type,
    is_binary: bool,
) -> PgWireResult<()> {
    let start = out.len();
    out.put_i32(-1);
    match value {
        Datum::Null => return Ok(()),
        _ if is_binary => binary(out, value, kind)?,
        _ => out.put_slice(text(value).as_bytes()),
    }
    let length = i32::try_from(out.len() - start - 4)
        .map_err(|_| refusal("54000", "a value is larger than 2 GB"))?;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn binary(out: &mut BytesMut, value: &Datum, kind: &Type) -> PgWireResult<()> {
    match (value, kind) {
        (_, &Type::TEXT) => out.put_slice(text(value).as_bytes()),
        (Datum::Bool(value), &Type::BOOL) => out.put_u8((*value).into()),
        (Datum::Int(value), &Type::INT2) if let Ok(value) = i16::try_from(*value) => {
            out.put_i16(value)
        }
        (Datum::Int(value), &Type::INT4) if let Ok(value) = i32::try_from(*value) => {
            out.put_i32(value)
        }
        (Datum::Int(value), &Type::INT8) => out.put_i64(*value),
        (Datum::Numeric(value), &Type::NUMERIC) => numeric(out, value.shown()),
        (Datum::Real(value), &Type::FLOAT4) => out.put_f32(*value),
        (Datum::Float(value), &Type::FLOAT8) => out.put_f64(*value),
        (Datum::Bytes(bytes), &Type::BYTEA) => out.put_slice(bytes),
        (Datum::Date(date), &Type::DATE) => out.put_i32(date.to_epoch_days() - DAYS_TO_2000),
        (Datum::Time(micros), &Type::TIME) => out.put_i64(*micros),
        (Datum::Timestamp(time), &Type::TIMESTAMP) => {
            out.put_i64(time.and_utc().timestamp_micros() - MICROS_TO_2000)
        }
        (Datum::Instant(time), &Type::TIMESTAMPTZ) => {
            out.put_i64(time.timestamp_micros() - MICROS_TO_2000)
        }
        (Datum::Interval(length), &Type::INTERVAL) => {
            out.put_i64(length.micros);
            out.put_i32(length.days);
            out.put_i32(length.months);
        }
        (Datum::List(items), _)
            if let Some((item_kind, ..)) = TYPES.iter().find(|known| known.1 == *kind) =>
        {
            // The dimensions, whether any item is null, and their type. Then the length and first index.
            out.put_i32((!items.is_empty()).into());
            out.put_i32(items.contains(&Datum::Null).into());
            out.put_u32(item_kind.oid());
            if !items.is_empty() {
                out.put_i32(items.len() as i32);
                out.put_i32(1);
            }
            items
                .iter()
                .try_for_each(|item| field(out, item, item_kind, true))?;
        }
        _ => return Err(changed()),
    }
    Ok(())
}

pub(super) fn changed() -> pgwire::error::PgWireError {
    refusal(
        "0A000",
        "the statement's columns have changed since it was prepared",
    )
}

/// The count of its groups of four digits, the place of the first, its sign and its places. Then the groups.
fn numeric(out: &mut BytesMut, number: Numeric) {
    let (whole, fraction) = number.parts();
    let before = whole.len().div_ceil(4);
    let digits = format!(
        "{whole:0>0$}{fraction:0<1$}",
        4 * before,
        fraction.len().next_multiple_of(4)
    );
    let group = |digits: &[u8]| {
        digits
            .iter()
            .fold(0, |group, digit| 10 * group + i16::from(digit - b'0'))
    };
    let groups: Vec<i16> = digits.as_bytes().chunks(4).map(group).collect();
    let first = groups.iter().position(|group| *group != 0).unwrap_or(0);
    let end = groups
        .iter()
        .rposition(|group| *group != 0)
        .map_or(0, |last| last + 1);
    out.put_i16((end - first) as i16);
    out.put_i16(before as i16 - 1 - first as i16);
    out.put_u16(if number.digits.is_negative() {
        0x4000
    } else {
        0
    });
    out.put_i16(fraction.len() as i16);
    groups[first..end]
        .iter()
        .for_each(|group| out.put_i16(*group));
}

/// How `COPY` writes rows.
#[derive(Debug, Clone)]
pub(super) struct Copy {
    pub(super) is_binary: bool,
    is_csv: bool,
    pub(super) delimiter: char,
    pub(super) null: String,
    pub(super) has_header: bool,
}

impl Copy {
    pub(super) fn text() -> Self {
        Self {
            is_binary: false,
            is_csv: false,
            delimiter: '\t',
            null: "\\N".into(),
            has_header: false,
        }
    }

    pub(super) fn csv() -> Self {
        Self {
            is_csv: true,
            delimiter: ',',
            null: String::new(),
            ..Self::text()
        }
    }

    /// What comes before the first row.
    pub(super) fn start(&self, headings: &[Heading]) -> PgWireResult<BytesMut> {
        let mut out = BytesMut::new();
        if self.is_binary {
            out.put_slice(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
        } else if self.has_header {
            let names: Vec<Datum> = headings
                .iter()
                .map(|heading| Datum::Text(heading.name.as_str().into()))
                .collect();
            self.row(&mut out, &names, headings)?;
        }
        Ok(out)
    }

    pub(super) fn row(
        &self,
        out: &mut BytesMut,
        values: &[Datum],
        headings: &[Heading],
    ) -> PgWireResult<()> {
        if self.is_binary {
            out.put_i16(values.len() as i16);
            return values
                .iter()
                .zip(headings)
                .try_for_each(|(value, heading)| field(out, value, &heading.kind, true));
        }
        let cells: Vec<String> = values.iter().map(|value| self.cell(value)).collect();
        out.put_slice(
            cells
                .join(self.delimiter.encode_utf8(&mut [0; 4]))
                .as_bytes(),
        );
        out.put_u8(b'\n');
        Ok(())
    }

    fn cell(&self, value: &Datum) -> String {
        let text = text(value);
        if *value == Datum::Null {
            self.null.clone()
        } else if !self.is_csv {
            let escaped = text
                .replace('\\', "\\\\")
                .replace('\n', "\\n")
                .replace('\r', "\\r")
                .replace('\t', "\\t");
            escaped.replace(self.delimiter, &format!("\\{}", self.delimiter))
        } else if text == self.null
            || text == "\\."
            || text.contains([self.delimiter, '"', '\n', '\r'])
        {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    }
}
