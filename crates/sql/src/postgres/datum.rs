//! One value, and the way from Arrow's arrays to values and back.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, ListArray, NullArray,
    PrimitiveArray, StringViewArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::TimeUnit::Microsecond;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Decimal256Type, DurationMicrosecondType, Field, Float32Type,
    Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use runlake_store::Result;

use super::{Interval, Numeric, out_of_range};

pub(super) const TIMESTAMP: DataType = Timestamp(Microsecond, None);
pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The type of the time between two moments. Unlike an interval, Arrow can order and add it up.
pub(super) const DURATION: DataType = Duration(Microsecond);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Datum<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Numeric(Numeric),
    Real(f32),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Date(NaiveDate),
    /// Microseconds since midnight.
    Time(i64),
    /// What a clock shows, in no zone.
    Timestamp(NaiveDateTime),
    /// A `timestamptz`, in the session's zone.
    Instant(DateTime<Tz>),
    Interval(Interval),
    List(Vec<Datum<'a>>),
}

impl Datum<'_> {
    /// None, unless it is a list.
    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self {
            items
        } else {
            &[]
        }
    }
}

/// The one of Arrow's types that stands for all that PostgreSQL has as one. What it lacks is text.
pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        Null
        | Boolean
        | Int16
        | Int32
        | Int64
        | Float32
        | Float64
        | Date32
        | Decimal128(_, 0..) => data_type.clone(),
        Int8 | UInt8 => Int16,
        UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Decimal32(_, places)
        | Decimal64(_, places)
        | Decimal128(_, places)
        | Decimal256(_, places) => Decimal128(38, (*places).clamp(0, 38)),
        Binary | BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(Microsecond),
        Timestamp(_, zone) => Timestamp(Microsecond, zone.clone()),
        Duration(_) => DURATION,
        DataType::Interval(_) => INTERVAL,
        Dictionary(_, values) => plain_type(values),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => DataType::new_list(plain_type(item.data_type()), true),
        _ => Utf8View,
    }
}

fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        array,
        to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )?)
}

/// An array, ready to be read a value at a time.
pub(crate) struct Column {
    array: ArrayRef,
    zone: Option<Tz>,
    items: Option<Box<Column>>,
}

impl Column {
    pub(crate) fn new(array: &ArrayRef) -> Result<Self> {
        let plain = plain_type(array.data_type());
        let array = match &plain {
            Int16 | Int32 => converted(array, &Int64)?,
            Utf8View if array.data_type().is_nested() => {
                let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
                let text = |row| {
                    array
                        .is_valid(row)
                        .then(|| formatter.value(row).to_string())
                };
                Arc::new((0..array.len()).map(text).collect::<StringViewArray>())
            }
            _ => converted(array, &plain)?,
        };
        let items = array
            .as_list_opt::<i32>()
            .map(|list| Self::new(list.values()).map(Box::new));
        Ok(Self {
            zone: zone_of(&plain)?,
            items: items.transpose()?,
            array,
        })
    }

    fn value<T: ArrowPrimitiveType>(&self, row: usize) -> T::Native {
        self.array.as_primitive::<T>().value(row)
    }

    pub(crate) fn at(&self, row: usize) -> Result<Datum<'_>> {
        Ok(match self.array.data_type() {
            _ if self.array.is_null(row) => Datum::Null,
            Boolean => Datum::Bool(self.array.as_boolean().value(row)),
            Int64 => Datum::Int(self.value::<Int64Type>(row)),
            Decimal128(_, places) => {
                Datum::Numeric(Numeric::new(self.value::<Decimal128Type>(row), *places))
            }
            Float32 => Datum::Real(self.value::<Float32Type>(row)),
            Float64 => Datum::Float(self.value::<Float64Type>(row)),
            Utf8View => Datum::Text(self.array.as_string_view().value(row).into()),
            Binary => Datum::Bytes(self.array.as_binary::<i32>().value(row).into()),
            Date32 => Datum::Date(
                NaiveDate::from_epoch_days(self.value::<Date32Type>(row))
                    .ok_or_else(|| out_of_range("date"))?,
            ),
            Time64(_) => Datum::Time(self.value::<Time64MicrosecondType>(row)),
            Timestamp(..) => {
                let utc =
                    DateTime::from_timestamp_micros(self.value::<TimestampMicrosecondType>(row));
                let utc = utc.ok_or_else(|| out_of_range("timestamp"))?;
                self.zone.map_or(Datum::Timestamp(utc.naive_utc()), |zone| {
                    Datum::Instant(utc.with_timezone(&zone))
                })
            }
            Duration(_) => Datum::Interval(Interval::between(
                self.value::<DurationMicrosecondType>(row),
            )),
            DataType::Interval(_) => {
                let IntervalMonthDayNano {
                    months,
                    days,
                    nanoseconds,
                } = self.value::<IntervalMonthDayNanoType>(row);
                Datum::Interval(Interval {
                    months,
                    days,
                    micros: nanoseconds / 1_000,
                })
            }
            List(_) => {
                let offsets = self.array.as_list::<i32>().offsets();
                let places = offsets[row] as usize..offsets[row + 1] as usize;
                Datum::List(
                    places
                        .filter_map(|place| Some(self.items.as_ref()?.at(place)))
                        .collect::<Result<_>>()?,
                )
            }
            _ => Datum::Null,
        })
    }
}

pub(super) fn zone_of(data_type: &DataType) -> Result<Option<Tz>> {
    match data_type {
        Timestamp(_, Some(zone)) => Ok(Some(zone.parse()?)),
        _ => Ok(None),
    }
}

/// An array of values that were [cast](super::cast) to `data_type`.
pub(super) fn array(values: &[Datum], data_type: &DataType) -> Result<ArrayRef> {
    macro_rules! of {
        ($array:ty, $($pattern:pat => $value:expr),+) => {
            Arc::new(values.iter().map(|value| match value { $($pattern => Some($value),)+ _ => None }).collect::<$array>())
        };
    }
    let plain = match data_type {
        Decimal256(..) => data_type.clone(),
        other => plain_type(other),
    };
    let array: ArrayRef = match &plain {
        Null => Arc::new(NullArray::new(values.len())),
        Boolean => of!(BooleanArray, Datum::Bool(value) => *value),
        Int16 | Int32 | Int64 => of!(PrimitiveArray<Int64Type>, Datum::Int(value) => *value),
        Decimal128(..) => {
            of!(PrimitiveArray<Decimal128Type>, Datum::Numeric(value) => value.digits.as_i128())
        }
        Decimal256(..) => {
            of!(PrimitiveArray<Decimal256Type>, Datum::Numeric(value) => value.digits)
        }
        Float32 => of!(PrimitiveArray<Float32Type>, Datum::Real(value) => *value),
        Float64 => of!(PrimitiveArray<Float64Type>, Datum::Float(value) => *value),
        Binary => of!(BinaryArray, Datum::Bytes(value) => &**value),
        Date32 => of!(PrimitiveArray<Date32Type>, Datum::Date(value) => value.to_epoch_days()),
        Time64(_) => of!(PrimitiveArray<Time64MicrosecondType>, Datum::Time(value) => *value),
        Timestamp(..) => of!(PrimitiveArray<TimestampMicrosecondType>,
            Datum::Timestamp(value) => value.and_utc().timestamp_micros(), Datum::Instant(value) => value.timestamp_micros()),
        Duration(_) => {
            of!(PrimitiveArray<DurationMicrosecondType>, Datum::Interval(value) => value.length() as i64)
        }
        DataType::Interval(_) => of!(PrimitiveArray<IntervalMonthDayNanoType>,
            Datum::Interval(value) => IntervalMonthDayNano::new(value.months, value.days, value.micros * 1_000)),
        List(item) => Arc::new(list(values, item.data_type())?),
        _ => of!(StringViewArray, Datum::Text(value) => &**value),
    };
    // The places of a decimal and the zone of a time are only part of the type.
    let array = match plain {
        Decimal128(..) | Decimal256(..) | Timestamp(..) => {
            arrow::array::make_array(array.to_data().into_builder().data_type(plain).build()?)
        }
        _ => array,
    };
    converted(&array, data_type)
}

fn list(values: &[Datum], item_type: &DataType) -> Result<ListArray> {
    let mut items = Vec::new();
    let mut lengths = Vec::new();
    for value in values {
        let own = value.items();
        items.extend_from_slice(own);
        lengths.push(own.len());
    }
    let field = Arc::new(Field::new_list_field(item_type.clone(), true));
    let is_valid = values.iter().map(|value| *value != Datum::Null).collect();
    Ok(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        array(&items, item_type)?,
        Some(is_valid),
    )?)
}
