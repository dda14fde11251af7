//! A page of Anthropic's or OpenAI's cost or usage report, as a table.
//!
//! Both have a list of periods, each with its `results`. Each result is a row, with the fields of its period. Nested
//! names are joined, so that `amount.value` is the column `amount_value`, as in OpenAI's own CSV.

use std::collections::{BTreeMap, BTreeSet};

use runlake_store::{Error, Result};
use serde_json::Value;

use crate::sheet::{Column, Table};

pub(super) struct Page {
    pub(super) table: Table,
    pub(super) has_more: bool,
}

type Row = BTreeMap<String, String>;

/// A file may have several, one after another or in a list.
pub(super) fn pages(text: &str) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        match value.map_err(|error| Error::invalid(format!("it is not valid JSON: {error}")))? {
            Value::Array(items) if items.first().is_some_and(|item| item["data"].is_array()) => {
                pages.extend(items.iter().map(page));
            }
            // A program may have gathered the periods of all pages.
            Value::Array(periods) => pages.push(page(&serde_json::json!({"data": periods}))),
            value if value["data"].is_array() => pages.push(page(&value)),
            value if value["error"].is_object() => {
                return Err(Error::invalid("it has the provider's error, and no report"));
            }
            _ => {
                return Err(Error::invalid(
                    "it is no cost report of Anthropic or OpenAI, which has a list called `data`",
                ));
            }
        }
    }
    Ok(pages)
}

fn page(page: &Value) -> Page {
    let mut rows = Vec::new();
    for period in page["data"].as_array().into_iter().flatten() {
        let mut shared = Row::new();
        flatten(period, "", &mut shared);
        let results = period["results"].as_array().map_or(&[][..], Vec::as_slice);
        for result in results {
            let mut row = shared.clone();
            flatten(result, "", &mut row);
            rows.push(row);
        }
        // A period without results shows that nothing was billed.
        if results.is_empty() {
            rows.push(shared);
        }
    }
    let lines = Vec::from_iter(1..=rows.len() as u64);
    let column = |name: &String| {
        let cells = rows
            .iter()
            .map(|row| row.get(name).cloned().unwrap_or_default());
        Column::new(name, cells.collect(), &lines, '.')
    };
    let names = BTreeSet::from_iter(rows.iter().flat_map(Row::keys));
    let columns = names.into_iter().map(column).collect();
    Page {
        table: Table {
            columns,
            lines,
            notes: Vec::new(),
            title: String::new(),
        },
        has_more: page["has_more"] == true,
    }
}

fn flatten(value: &Value, name: &str, row: &mut Row) {
    match value {
        Value::Object(fields) => {
            for (field, inner) in fields {
                let joint = if name.is_empty() { "" } else { "_" };
                flatten(inner, &[name, joint, field].concat(), row);
            }
        }
        Value::String(text) => _ = row.insert(name.into(), text.clone()),
        Value::Number(number) => _ = row.insert(name.into(), number.to_string()),
        Value::Null | Value::Bool(_) | Value::Array(_) => {}
    }
}
