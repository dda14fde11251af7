//! JSON values that keep what Python's keep, and are written as Python writes them.

use std::fmt::{self, Write};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use runlake_json::json::{self, Json};

/// A JSON object, in the order of its fields.
pub type Map = IndexMap<String, Value>;

/// Any JSON value. Unlike `serde_json`'s, it holds integers of any size.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number without a fraction or exponent.
    Integer(Integer),
    /// Any other number. One that is not finite cannot be written.
    Float(f64),
    /// A string.
    String(String),
    /// An array.
    Array(Vec<Value>),
    /// An object.
    Object(Map),
}

/// A whole number of any size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Integer(String);

impl Integer {
    /// The number, if it fits.
    pub fn to_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// The nearest number that fits, which is enough to check a range.
    pub fn saturated(&self) -> i64 {
        self.to_i64().unwrap_or(if self.0.starts_with('-') {
            i64::MIN
        } else {
            i64::MAX
        })
    }
}

impl From<i64> for Integer {
    fn from(number: i64) -> Self {
        Self(number.to_string())
    }
}

impl Default for Integer {
    fn default() -> Self {
        0.into()
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The two ways in which the producers call Python's `json.dumps`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// korchestrator: sorted keys, no spaces, text as it is.
    Canonical,
    /// Griptape: keys in their order, spaces after `,` and `:`, only ASCII.
    Default,
}

impl Value {
    /// Parses strict JSON. Of two fields with one name, the last wins.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut nodes = Vec::new();
        let notes = json::parse(text, &mut nodes).map_err(|error| error.to_string())?;
        if let Some((span, _)) = notes.repairs.first() {
            return Err(format!(
                "invalid JSON at byte {}: `{}`",
                span.start + 1,
                &text[span.clone()]
            ));
        }
        if !text[notes.end..]
            .trim_matches([' ', '\t', '\r', '\n'])
            .is_empty()
        {
            return Err(format!(
                "text follows the JSON value at byte {}",
                notes.end + 1
            ));
        }
        Ok(Self::of(Json::new(text, &nodes)))
    }

    fn of(json: Json) -> Self {
        match json.raw() {
            _ if json.is_object() => Self::Object(
                json.entries()
                    .map(|(key, value)| (key.str().unwrap_or_default().into(), Self::of(value)))
                    .collect(),
            ),
            _ if json.is_array() => Self::Array(json.items().map(Self::of).collect()),
            "-0" => Self::Integer(Integer::default()),
            digits if json.is_number() && digits.contains(['.', 'e', 'E']) => {
                digits.parse().map_or(Self::Null, Self::Float)
            }
            digits if json.is_number() => Self::Integer(Integer(digits.into())),
            _ => json
                .str()
                .map(|text| Self::String(text.into()))
                .or(json.bool().map(Self::Bool))
                .unwrap_or_default(),
        }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self {
            Some(text)
        } else {
            None
        }
    }

    /// The fields, if this is an object.
    pub fn as_object(&self) -> Option<&Map> {
        if let Self::Object(fields) = self {
            Some(fields)
        } else {
            None
        }
    }

    /// The items of an array, and none for any other value.
    pub fn items(&self) -> &[Value] {
        if let Self::Array(items) = self {
            items
        } else {
            &[]
        }
    }

    /// Fails on a float that is not finite.
    pub(crate) fn written(&self, style: Style) -> Result<String, String> {
        let mut out = String::new();
        self.write(style, &mut out)
            .map(|()| out)
            .map_err(|fmt::Error| "a number is infinite or NaN, which JSON cannot hold".into())
    }

    fn write(&self, style: Style, out: &mut String) -> fmt::Result {
        let space = if style == Style::Default { " " } else { "" };
        let comma = |index: usize, out: &mut String| {
            if index == 0 {
                Ok(())
            } else {
                write!(out, ",{space}")
            }
        };
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(value) => write!(out, "{value}"),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Float(value) => write_float(*value, out),
            Self::String(text) => write_string(text, style, out),
            Self::Array(items) => {
                out.push('[');
                items.iter().enumerate().try_for_each(|(index, item)| {
                    comma(index, out).and_then(|()| item.write(style, out))
                })?;
                out.write_char(']')
            }
            Self::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                if style == Style::Canonical {
                    fields.sort_by_key(|(key, _)| *key);
                }
                out.push('{');
                for (index, (key, value)) in fields.into_iter().enumerate() {
                    comma(index, out)?;
                    write_string(key, style, out)?;
                    write!(out, ":{space}")?;
                    value.write(style, out)?;
                }
                out.write_char('}')
            }
        }
    }
}

fn write_string(text: &str, style: Style, out: &mut String) -> fmt::Result {
    for c in serde_json::to_string(text).map_err(|_| fmt::Error)?.chars() {
        if c < '\u{7f}' || style == Style::Canonical {
            out.push(c);
        } else {
            c.encode_utf16(&mut [0; 2])
                .iter()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        }
    }
    Ok(())
}

/// Python's `repr`. The digits are serde_json's, since Rust's own differ from Python's on ties.
fn write_float(value: f64, out: &mut String) -> fmt::Result {
    let shortest = serde_json::Number::from_f64(value.abs())
        .ok_or(fmt::Error)?
        .to_string();
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((&shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_matches('0');
    // How many of the digits stand before the point.
    let point = exponent.parse::<i32>().map_err(|_| fmt::Error)? + whole.len() as i32
        - (all.len() - all.trim_start_matches('0').len()) as i32;
    let sign = if value.is_sign_negative() { "-" } else { "" };
    match point {
        _ if digits.is_empty() => write!(out, "{sign}0.0"),
        -3..=0 => write!(out, "{sign}0.{}{digits}", "0".repeat(-point as usize)),
        1..=16 if digits.len() <= point as usize => {
            write!(out, "{sign}{digits:0<width$}.0", width = point as usize)
        }
        1..=16 => write!(
            out,
            "{sign}{}.{}",
            &digits[..point as usize],
            &digits[point as usize..]
        ),
        _ => write!(
            out,
            "{sign}{}{}{}e{:+03}",
            &digits[..1],
            if digits.len() > 1 { "." } else { "" },
            &digits[1..],
            point - 1
        ),
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
conversions!(bool => Bool, i64 => Integer, f64 => Float, &str => String, String => String, Vec<Value> => Array, Map => Object);

// Values pass through serde_json as raw text, which is what keeps big integers whole.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.written(Style::Default).map_err(ser::Error::custom)?;
        RawValue::from_string(text)
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

impl Serialize for Integer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value::Integer(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Integer(integer) => Ok(integer),
            Value::Float(number) if number.fract() == 0.0 && number.abs() < 9e15 => {
                Ok((number as i64).into())
            }
            _ => Err(de::Error::custom("expected a whole number")),
        }
    }
}
