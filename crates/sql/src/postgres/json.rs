//! The JSON operators and functions that `datafusion-functions-json` lacks. JSON is text here.

use runlake_json::json::{Json, Parsed};
use runlake_store::Result;

use super::{Datum, bad_input, fault};

/// Runs `read` on the first argument.
pub(super) fn with_json<'a>(
    arguments: &[Datum],
    read: impl Fn(Json) -> Result<Datum<'a>>,
) -> Result<Datum<'a>> {
    let text = match &arguments[0] {
        Datum::Text(text) => text.as_ref().into(),
        other => std::borrow::Cow::from(other.to_string()),
    };
    let parsed = Parsed::new(text.trim());
    if !parsed.root().exists() {
        return Err(bad_input("json", &text));
    }
    read(parsed.root())
}

fn item(list: Json<'_>, index: i64) -> Json<'_> {
    let index = if index < 0 {
        list.items().count() as i64 + index
    } else {
        index
    };
    usize::try_from(index)
        .ok()
        .and_then(|index| list.items().nth(index))
        .unwrap_or_default()
}

/// `json -> step`. In a path, a step is text, and also stands for an index.
pub(super) fn step<'a>(json: Json, step: &Datum, is_of_path: bool) -> Result<Datum<'a>> {
    let found = match step {
        Datum::Int(index) => item(json, *index),
        Datum::Text(name) if is_of_path && json.is_array() => name
            .parse()
            .map(|index| item(json, index))
            .unwrap_or_default(),
        name => json.get(&name.to_string()),
    };
    Ok(if found.exists() {
        Datum::Text(found.raw().to_string().into())
    } else {
        Datum::Null
    })
}

pub(super) fn as_text<'a>(json: Json) -> Result<Datum<'a>> {
    let text = || json.str().unwrap_or(json.raw().into()).into_owned();
    Ok(if json.is_some() {
        Datum::Text(text().into())
    } else {
        Datum::Null
    })
}

pub(super) fn has<'a>(json: Json, name: &Datum) -> Result<Datum<'a>> {
    let name = name.to_string();
    Ok(Datum::Bool(
        json.get(&name).exists() || json.items().chain([json]).any(|item| item.is(&name)),
    ))
}

/// `whole @> part`. At the top, a list also contains a bare item.
pub(super) fn contains(whole: Json, part: Json, is_top: bool) -> bool {
    let holds = |wanted: Json| whole.items().any(|item| contains(item, wanted, false));
    if part.is_object() {
        whole.is_object()
            && part.entries().all(|(name, value)| {
                contains(whole.get(&name.str().unwrap_or_default()), value, false)
            })
    } else if part.is_array() {
        whole.is_array() && part.items().all(holds)
    } else if whole.is_array() {
        is_top && holds(part)
    } else if part.is_number() {
        let exact = |json: Json| super::Numeric::parse(json.raw()).map(super::Numeric::trimmed);
        whole.is_number() && exact(whole) == exact(part)
    } else {
        part.str()
            .map_or(whole.raw() == part.raw(), |text| whole.is(&text))
    }
}

pub(super) fn kind<'a>(json: Json) -> Result<Datum<'a>> {
    let kind = match json.raw().as_bytes().first() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    };
    Ok(Datum::Text(kind.into()))
}

pub(super) fn length<'a>(json: Json) -> Result<Datum<'a>> {
    if !json.is_array() {
        return Err(fault(
            "22023",
            "cannot get the array length of JSON that is no array",
        ));
    }
    Ok(Datum::Int(json.items().count() as i64))
}
