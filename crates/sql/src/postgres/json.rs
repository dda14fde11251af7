//! The JSON operators and functions that `datafusion-functions-json` lacks. JSON is text here.

use std::borrow::Cow;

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
        other => Cow::from(other.to_string()),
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

fn owned<'a>(text: &str) -> Datum<'a> {
    Datum::Text(text.to_string().into())
}

pub(super) fn items<'a>(json: Json) -> Result<Datum<'a>> {
    if !json.is_array() {
        return Err(fault(
            "22023",
            "cannot extract elements from JSON that is no array; test it with jsonb_typeof first",
        ));
    }
    Ok(Datum::List(
        json.items().map(|item| owned(item.raw())).collect(),
    ))
}

/// The members of an object. `jsonb` sorts them by the length of their keys, and keeps the last of equal ones.
fn members(json: Json<'_>, is_jsonb: bool) -> Vec<(Cow<'_, str>, Json<'_>)> {
    let mut members: Vec<_> = json
        .entries()
        .map(|(name, value)| (name.str().unwrap_or_default(), value))
        .collect();
    if is_jsonb {
        members.reverse();
        members.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        members.dedup_by(|(a, _), (b, _)| a == b);
    }
    members
}

/// What `pick` takes of each member of the first argument. The second says whether it is `jsonb`.
pub(super) fn of_members<'a>(
    arguments: &[Datum],
    pick: for<'m> fn(&'m str, Json<'m>) -> &'m str,
) -> Result<Datum<'a>> {
    with_json(arguments, |json| {
        if !json.is_object() {
            return Err(fault(
                "22023",
                "cannot list the keys of JSON that is no object; test it with jsonb_typeof first",
            ));
        }
        let members = members(json, arguments[1] == Datum::Bool(true));
        let picked = members
            .iter()
            .map(|(name, value)| owned(pick(name, *value)));
        Ok(Datum::List(picked.collect()))
    })
}

/// Writes bytes that sort as `json` does: null, strings, numbers, booleans, arrays, objects, and the shorter first.
pub(super) fn write_key(json: Json, key: &mut Vec<u8>) {
    let write_text = |text: &str, key: &mut Vec<u8>| {
        key.push(1);
        key.extend(text.bytes().chain([0]));
    };
    if let Some(text) = json.str() {
        write_text(&text, key);
    } else if json.is_number() {
        let float = json.raw().parse::<f64>().unwrap_or_default() + 0.0;
        let bits = float.to_bits();
        // What a float loses of a large integer tells it from its neighbours.
        let whole = json.raw().parse::<i128>();
        let rest = whole.map_or(0, |whole| whole.wrapping_sub(float as i128));
        key.push(2);
        key.extend(if float < 0.0 { !bits } else { bits | 1 << 63 }.to_be_bytes());
        key.extend((rest ^ i128::MIN).to_be_bytes());
    } else if json.is_array() {
        key.push(4);
        key.extend(json.items().count().to_be_bytes());
        json.items().for_each(|item| write_key(item, key));
    } else if json.is_object() {
        let members = members(json, true);
        key.push(5);
        key.extend(members.len().to_be_bytes());
        for (name, value) in members {
            write_text(&name, key);
            write_key(value, key);
        }
    } else if json.is_some() {
        key.extend([3, u8::from(json.raw() == "true")]);
    } else {
        key.push(0);
    }
}

pub(super) fn first_contains<'a>(values: &[Datum<'a>]) -> Result<Datum<'a>> {
    with_json(values, |whole| {
        with_json(&values[1..], |part| {
            Ok(Datum::Bool(contains(whole, part, true)))
        })
    })
}

pub(super) fn order_key<'a>(values: &[Datum<'a>]) -> Result<Datum<'a>> {
    let key = with_json(values, |json| {
        let mut key = Vec::new();
        write_key(json, &mut key);
        // DataFusion's windows cannot be ordered by bytes.
        Ok(Datum::Text(key.into_iter().map(char::from).collect()))
    });
    key.map_err(|error| {
        fault(
            "22P02",
            format!("{error}; to compare with text, use ->> in place of ->"),
        )
    })
}

pub(super) fn as_texts<'a>(values: &[Datum<'a>]) -> Result<Datum<'a>> {
    let texts = values[0]
        .items()
        .chunks(1)
        .map(|item| with_json(item, as_text));
    Ok(Datum::List(texts.collect::<Result<_>>()?))
}

pub(super) fn ordinals<'a>(values: &[Datum<'a>]) -> Result<Datum<'a>> {
    let count = values[0].items().len() as i64;
    Ok(Datum::List((1..=count).map(Datum::Int).collect()))
}
