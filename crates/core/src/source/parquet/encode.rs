//! The columns that Arrow's JSON writer refuses, or would write in a form that no reader knows.

use std::collections::HashSet;

use arrow::array::{Array, AsArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::array_value_to_string;
use base64::Engine;
use parquet::basic::{ConvertedType, LogicalType};
use parquet::schema::types::Type;
use parquet_variant_compute::{VariantArray, unshred_variant};
use parquet_variant_json::VariantToJson;
use runlake_json::json::{Parsed, minify};

/// Arrow's schema drops Parquet's logical types, so these are the names of the fields that have each.
#[derive(Debug, Default)]
pub(super) struct Columns {
    json: HashSet<String>,
    variant: HashSet<String>,
}

impl Columns {
    /// Notes those at any depth of `schema`.
    pub(super) fn add(&mut self, schema: &Type) {
        let info = schema.get_basic_info();
        if info.converted_type() == ConvertedType::JSON {
            self.json.insert(schema.name().into());
        } else if matches!(info.logical_type_ref(), Some(LogicalType::Variant(_))) {
            self.variant.insert(schema.name().into());
        } else if schema.is_group() {
            for field in schema.get_fields() {
                self.add(field);
            }
        }
    }
}

impl EncoderFactory for Columns {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Struct(_) if self.variant.contains(field.name()) => {
                let whole = unshred_variant(&VariantArray::try_new(array)?)?;
                let texts = whole
                    .iter()
                    .map(|value| value.map(|value| value.to_json_string()).transpose());
                Box::new(Texts {
                    values: texts.collect::<Result<_, _>>()?,
                    is_json: true,
                })
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View
                if self.json.contains(field.name()) =>
            {
                Box::new(Texts {
                    values: as_texts(array)?,
                    is_json: true,
                })
            }
            // ClickHouse writes its strings as bytes, and warehouses write a UUID as sixteen of them.
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(16) => Box::new(Texts {
                values: as_texts(array)?,
                is_json: false,
            }),
            DataType::Map(..) => {
                let map = array.as_map();
                let entries: &StructArray = map.entries();
                Box::new(Maps {
                    offsets: map.offsets(),
                    keys: Texts {
                        values: as_texts(map.keys())?,
                        is_json: false,
                    },
                    values: make_encoder(&entries.fields()[1], map.values(), options)?,
                })
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// Bytes that are no text become base64.
fn as_texts(array: &dyn Array) -> Result<StringArray, ArrowError> {
    let are_uuids = *array.data_type() == DataType::FixedSizeBinary(16);
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        _ if are_uuids => uuid(bytes),
        Ok(text) => text.into(),
        Err(_) => base64::prelude::BASE64_STANDARD.encode(bytes),
    };
    if array.data_type().is_binary() || array.data_type().is_string() {
        let bytes = arrow::compute::cast(array, &DataType::Binary)?;
        return Ok(bytes
            .as_binary::<i32>()
            .iter()
            .map(|bytes| bytes.map(text))
            .collect());
    }
    let shown = (0..array.len()).map(|row| array_value_to_string(array, row).map(Some));
    shown.collect()
}

fn uuid(bytes: &[u8]) -> String {
    let dash = |place| {
        if [4, 6, 8, 10].contains(&place) {
            "-"
        } else {
            ""
        }
    };
    let digits = bytes
        .iter()
        .enumerate()
        .map(|(place, byte)| format!("{}{byte:02x}", dash(place)));
    digits.collect()
}

struct Texts {
    values: StringArray,
    /// A value that is JSON is written as what it stands for.
    is_json: bool,
}

impl Encoder for Texts {
    fn encode(&mut self, index: usize, out: &mut Vec<u8>) {
        let text = self.values.value(index);
        let json = text.trim();
        if self.is_json && !json.is_empty() && Parsed::new(json).root().raw().len() == json.len() {
            out.extend(minify(json, usize::MAX).bytes());
        } else {
            out.extend(serde_json::Value::from(text).to_string().bytes());
        }
    }
}

/// Arrow takes only strings as keys.
struct Maps<'a> {
    offsets: &'a OffsetBuffer<i32>,
    keys: Texts,
    values: NullableEncoder<'a>,
}

impl Encoder for Maps<'_> {
    fn encode(&mut self, index: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for entry in self.offsets[index] as usize..self.offsets[index + 1] as usize {
            if self.values.is_null(entry) {
                continue;
            }
            if out.last() != Some(&b'{') {
                out.push(b',');
            }
            self.keys.encode(entry, out);
            out.push(b':');
            self.values.encode(entry, out);
        }
        out.push(b'}');
    }
}
