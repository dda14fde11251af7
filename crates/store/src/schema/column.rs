//! How each Rust type that a row can hold becomes an Arrow column, and comes back.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, Decimal128Array,
    FixedSizeBinaryArray, Float32Builder, Int64Array, ListBuilder, StringArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Float32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use runlake_formats::id::Id;
use runlake_formats::rows::{
    Claim, Flags, Ids, Kind, Money, Outcome, Presence, Quote, Quotes, Ties, Traits, Trust,
};
use runlake_formats::text::Text;
use runlake_json::time::Time;

use super::TextLists;
use crate::leb128::{put_number, take_number};

/// Nine places hold a [`Money`] exactly.
pub const MONEY_TYPE: DataType = DataType::Decimal128(18, 9);

pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// One column of some rows, ready to be written.
pub enum Values<'r> {
    Array(ArrayRef),
    /// Text stays where it is.
    Texts(Vec<Option<&'r str>>),
    Bytes(Vec<Option<&'r [u8]>>),
    Lists(&'r TextLists),
}

impl<A: Array + 'static> From<A> for Values<'_> {
    fn from(array: A) -> Self {
        Self::Array(Arc::new(array))
    }
}

impl Values<'_> {
    /// `None` for lists, which no row has as a field.
    pub(crate) fn into_array(self) -> Option<ArrayRef> {
        match self {
            Self::Array(array) => Some(array),
            Self::Texts(texts) => Some(Arc::new(StringArray::from(texts))),
            Self::Bytes(values) => Some(Arc::new(BinaryArray::from(values))),
            Self::Lists(_) => None,
        }
    }

    /// The length of all its texts or bytes.
    pub(crate) fn text_bytes(&self) -> usize {
        match self {
            Self::Texts(texts) => texts.iter().flatten().map(|text| text.len()).sum(),
            Self::Bytes(values) => values.iter().flatten().map(|bytes| bytes.len()).sum(),
            Self::Lists(lists) => lists.listed_bytes(),
            Self::Array(array) => match array.data_type() {
                DataType::Utf8 => array.as_string::<i32>().values().len(),
                DataType::Binary => array.as_binary::<i32>().values().len(),
                _ => 0,
            },
        }
    }

    /// `None` if the column is of another type.
    pub(crate) fn bytes(&self) -> Option<Vec<Option<&[u8]>>> {
        match self {
            Self::Bytes(values) => Some(values.clone()),
            Self::Array(array) => match array.as_binary_opt::<i32>() {
                Some(values) => Some(values.iter().collect()),
                None => Some(array.as_fixed_size_binary_opt()?.iter().collect()),
            },
            Self::Texts(_) | Self::Lists(_) => None,
        }
    }

    /// `None` if the column is of another type.
    pub fn texts(&self) -> Option<Cow<'_, [Option<&str>]>> {
        match self {
            Self::Array(array) => texts_of(array).map(Cow::from),
            Self::Texts(texts) => Some(texts.into()),
            Self::Bytes(_) | Self::Lists(_) => None,
        }
    }
}

/// A type of value that a column can hold.
pub trait Value<'a>: Sized {
    fn data_type() -> DataType;
    fn write<'r>(values: impl ExactSizeIterator<Item = Option<&'r Self>> + Clone) -> Values<'r>
    where
        Self: 'r;
    /// The same two for a hidden column, which only the store reads.
    fn hidden_type() -> DataType {
        Self::data_type()
    }
    fn write_hidden<'r>(
        values: impl ExactSizeIterator<Item = Option<&'r Self>> + Clone,
    ) -> Values<'r>
    where
        Self: 'r,
    {
        Self::write(values)
    }
    /// `None` if the array is of another type.
    fn read(array: &'a dyn Array) -> Option<Vec<Option<Self>>>;
}

/// A field of a row: a [`Value`], or an `Option` of one.
pub trait Column<'a>: Sized {
    type Value: Value<'a>;
    const NULLABLE: bool;
    fn value(&self) -> Option<&Self::Value>;
    /// `None` for a null in a column that has none.
    fn from_value(value: Option<Self::Value>) -> Option<Self>;
}

impl<'a, V: Value<'a>> Column<'a> for Option<V> {
    type Value = V;
    const NULLABLE: bool = true;
    fn value(&self) -> Option<&V> {
        self.as_ref()
    }
    fn from_value(value: Option<V>) -> Option<Self> {
        Some(value)
    }
}

/// Columns whose default is stored as null.
macro_rules! defaulted {
    ($($value:ty),*) => {$(
        impl Column<'_> for $value {
            type Value = Self;
            const NULLABLE: bool = true;
            fn value(&self) -> Option<&Self> {
                (*self != Self::default()).then_some(self)
            }
            fn from_value(value: Option<Self>) -> Option<Self> {
                Some(value.unwrap_or_default())
            }
        }
    )*};
}
defaulted!(Flags, Traits, Trust, Claim, Presence, Ties, Ids, Quotes);

macro_rules! required {
    ($($value:ty),*) => {$(
        impl<'a> Column<'a> for $value {
            type Value = Self;
            const NULLABLE: bool = false;
            fn value(&self) -> Option<&Self> {
                Some(self)
            }
            fn from_value(value: Option<Self>) -> Option<Self> {
                value
            }
        }
    )*};
}
required!(Id, i64, Time, Text, String, Cow<'a, str>, Vec<u8>, Vec<f32>);

macro_rules! values {
    ($a:lifetime: $($value:ty: $data_type:expr, |$values:ident| $write:expr, |$array:ident| $read:expr;)*) => {$(
        impl<$a> Value<$a> for $value {
            fn data_type() -> DataType {
                $data_type
            }
            fn write<'r>($values: impl ExactSizeIterator<Item = Option<&'r Self>> + Clone) -> Values<'r> where Self: 'r {
                Values::from($write)
            }
            fn read($array: &$a dyn Array) -> Option<Vec<Option<Self>>> {
                Some($read.collect())
            }
        }
    )*};
}

values! { 'a:
    i64: DataType::Int64,
        |values| values.map(|value| value.copied()).collect::<Int64Array>(),
        |array| array.as_primitive_opt::<Int64Type>()?.iter();
    bool: DataType::Boolean,
        |values| values.map(|value| value.copied()).collect::<BooleanArray>(),
        |array| array.as_boolean_opt()?.iter();
    Time: timestamp_type(),
        |values| values.map(|time| time.map(|time| time.0)).collect::<TimestampMicrosecondArray>().with_data_type(timestamp_type()),
        |array| array.as_primitive_opt::<TimestampMicrosecondType>()?.iter().map(|micros| micros.map(Time));
    Money: MONEY_TYPE,
        |values| values.map(|money| money.map(|money| i128::from(money.0))).collect::<Decimal128Array>().with_data_type(MONEY_TYPE),
        |array| array.as_primitive_opt::<Decimal128Type>()?.iter().map(|nanos| nanos.map(|nanos| Money(nanos as i64)));
    String: DataType::Utf8,
        |values| strings(values),
        |array| array.as_string_opt::<i32>()?.iter().map(|text| text.map(String::from));
    Cow<'a, str>: DataType::Utf8,
        |values| strings(values),
        |array| texts_of(array)?.into_iter().map(|text| text.map(Cow::from));
    Text: DataType::Utf8,
        |values| strings(values),
        |array| texts_of(array)?.into_iter().scan(None::<Text>, |last, text| {
            if last.as_deref() != text {
                *last = text.map(Text::from);
            }
            Some(last.clone())
        });
    Flags: DataType::Utf8,
        |values| values.map(|flags| flags.map(Flags::to_string)).collect::<StringArray>(),
        |array| array.as_string_opt::<i32>()?.iter().map(|text| text.map(Flags::parse));
    Kind: DataType::Utf8,
        |values| Values::Texts(values.map(|kind| Some(kind?.word())).collect()),
        |array| texts_of(array)?.into_iter().map(|word| Kind::from_word(word?));
    Outcome: DataType::Utf8,
        |values| Values::Texts(values.map(|outcome| Some(outcome?.word())).collect()),
        |array| texts_of(array)?.into_iter().map(|word| Outcome::from_word(word?));
    Quotes: DataType::Binary,
        |values| encode_quotes(values),
        |array| array.as_binary_opt::<i32>()?.iter().map(|bytes| bytes.map(decode_quotes));
    Traits: DataType::Int64,
        |values| numbers(values, |traits| traits.0),
        |array| from_numbers(array, |bits| Some(Traits(bits)))?;
    Trust: DataType::Int64,
        |values| numbers(values, |trust| *trust as i64),
        |array| from_numbers(array, Trust::from_number)?;
    Claim: DataType::Int64,
        |values| numbers(values, |claim| *claim as i64),
        |array| from_numbers(array, Claim::from_number)?;
    Presence: DataType::Int64,
        |values| numbers(values, |presence| *presence as i64),
        |array| from_numbers(array, Presence::from_number)?;
    Ties: DataType::Binary,
        |values| values.map(|ties| ties.map(Ties::to_bytes)).collect::<BinaryArray>(),
        |array| array.as_binary_opt::<i32>()?.iter().map(|bytes| Ties::from_bytes(bytes?));
    Ids: DataType::Binary,
        |values| {
            let bytes = |ids: &Ids| ids.0.iter().flat_map(|id| id.to_bytes()).collect::<Vec<u8>>();
            values.map(|ids| ids.map(bytes)).collect::<BinaryArray>()
        },
        |array| {
            let ids = |bytes: &[u8]| Ids(bytes.as_chunks().0.iter().map(Id::from_bytes).collect());
            array.as_binary_opt::<i32>()?.iter().map(move |bytes| bytes.map(ids))
        };
    Vec<u8>: DataType::Binary,
        |values| Values::Bytes(values.map(|bytes| bytes.map(Vec::as_slice)).collect()),
        |array| array.as_binary_opt::<i32>()?.iter().map(|bytes| bytes.map(Vec::from));
    Vec<f32>: DataType::List(Field::new_list_field(DataType::Float32, true).into()),
        |values| {
            let mut lists = ListBuilder::new(Float32Builder::new());
            lists.extend(values.map(|vector| Some(vector?.iter().copied().map(Some))));
            lists.finish()
        },
        |array| array.as_list_opt::<i32>()?.iter().map(|list| Some(list?.as_primitive_opt::<Float32Type>()?.values().to_vec()));
}

/// Users see hex. A hidden column has the bytes.
impl Value<'_> for Id {
    fn data_type() -> DataType {
        DataType::Utf8
    }

    fn write<'r>(values: impl ExactSizeIterator<Item = Option<&'r Self>> + Clone) -> Values<'r> {
        let digits = Vec::from_iter(
            values
                .clone()
                .map(|id| id.copied().unwrap_or_default().hex()),
        );
        let offsets = OffsetBuffer::from_repeated_length(Id::HEX_DIGITS, digits.len());
        let nulls = values.map(|id| id.is_some()).collect();
        StringArray::new(offsets, digits.into_flattened().into(), Some(nulls)).into()
    }

    fn hidden_type() -> DataType {
        DataType::FixedSizeBinary(Id::BYTES as i32)
    }

    fn write_hidden<'r>(
        values: impl ExactSizeIterator<Item = Option<&'r Self>> + Clone,
    ) -> Values<'r> {
        let bytes = Vec::from_iter(
            values
                .clone()
                .map(|id| id.copied().unwrap_or_default().to_bytes()),
        );
        let nulls = values.map(|id| id.is_some()).collect();
        FixedSizeBinaryArray::new(Id::BYTES as i32, bytes.into_flattened().into(), Some(nulls))
            .into()
    }

    fn read(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        if let Some(ids) = array.as_fixed_size_binary_opt() {
            let id = |bytes: Option<&[u8]>| Some(Id::from_bytes(bytes?.first_chunk()?));
            return Some(ids.iter().map(id).collect());
        }
        let texts = array.as_string_opt::<i32>()?.iter();
        Some(texts.map(|text| Id::parse(text?)).collect())
    }
}

/// Each quote is its five fields in order, as LEB128 numbers.
fn encode_quotes<'r>(values: impl Iterator<Item = Option<&'r Quotes>>) -> BinaryArray {
    let mut column = BinaryBuilder::new();
    let mut bytes = Vec::new();
    for quotes in values {
        bytes.clear();
        for quote in quotes.iter().flat_map(|quotes| &quotes.0) {
            for number in [
                quote.at,
                quote.piece,
                quote.start,
                quote.length,
                quote.depth.into(),
            ] {
                put_number(&mut bytes, number.into());
            }
        }
        column.append_option(quotes.map(|_| &bytes));
    }
    column.finish()
}

fn decode_quotes(mut bytes: &[u8]) -> Quotes {
    let mut number = || u32::try_from(take_number(&mut bytes)?).ok();
    let next = || {
        Some(Quote {
            at: number()?,
            piece: number()?,
            start: number()?,
            length: number()?,
            depth: number()?.try_into().ok()?,
        })
    };
    Quotes(std::iter::from_fn(next).collect())
}

/// The values of a column of strings or of views. `None` if it is of another type.
pub(crate) fn texts_of(array: &dyn Array) -> Option<Vec<Option<&str>>> {
    match array.as_string_view_opt() {
        Some(views) => Some(views.iter().collect()),
        None => Some(array.as_string_opt::<i32>()?.iter().collect()),
    }
}

fn strings<'r, S: AsRef<str> + 'r>(values: impl Iterator<Item = Option<&'r S>>) -> Values<'r> {
    Values::Texts(values.map(|text| text.map(S::as_ref)).collect())
}

fn numbers<'r, T: 'r>(
    values: impl Iterator<Item = Option<&'r T>>,
    number: fn(&T) -> i64,
) -> Int64Array {
    values.map(|value| value.map(number)).collect()
}

fn from_numbers<T>(
    array: &dyn Array,
    value: fn(i64) -> Option<T>,
) -> Option<impl Iterator<Item = Option<T>>> {
    Some(
        array
            .as_primitive_opt::<Int64Type>()?
            .iter()
            .map(move |number| value(number?)),
    )
}
