//! Which hidden columns the texts of a table are assembled from.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{PIECES, version2};
use crate::schema::Table;

/// How the files of a table hold its texts.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Layout {
    pub table: Table,
    /// That of version 1 is the same, with none of the hidden values.
    pub(super) is_version_2: bool,
}

impl Layout {
    pub fn new(table: Table, format_version: u32) -> Self {
        Self {
            table,
            is_version_2: format_version <= 2,
        }
    }

    /// The hidden columns that `column` is assembled from. Those that quote another table are its row, then the quotes.
    pub fn ingredients(self, column: &str) -> &'static [&'static str] {
        if self.is_version_2 {
            return version2::ingredients(self.table, column);
        }
        match (self.table.stored_in(), column) {
            (Table::Documents, "title") => &["title_quotes", PIECES],
            (Table::Documents, "summary") => &["summary_quotes", PIECES],
            (Table::Documents, "body") => &[PIECES],
            (Table::Messages, "content") => &["content_row", "content_quotes"],
            (Table::ToolCalls, "arguments") => &["arguments_row", "arguments_quotes"],
            (Table::ToolCalls, "command") => &["command_row", "command_quotes"],
            (Table::ToolCalls, "result") => &["result_row", "result_quotes"],
            _ => &[],
        }
    }

    /// `columns`, followed by the ingredients of each.
    pub fn with_ingredients<'c>(self, columns: &[&'c str]) -> Vec<&'c str> {
        let mut all = columns.to_vec();
        for ingredient in columns.iter().flat_map(|column| self.ingredients(column)) {
            if !all.contains(ingredient) {
                all.push(ingredient);
            }
        }
        all
    }

    /// The columns of the table's rows, followed by the ingredients that no row has as a field.
    pub fn schema(self) -> SchemaRef {
        let mut fields = self.table.stored_schema().fields().to_vec();
        if self.is_version_2 {
            fields.extend(version2::fields(self.table).into_iter().map(Arc::new));
        } else if self.table == Table::Documents {
            // As views, the pieces of all rows point into the one dictionary.
            let piece = Field::new_list_field(DataType::Utf8View, false);
            fields.push(Field::new_list(PIECES, piece, true).into());
        }
        Arc::new(Schema::new(fields))
    }
}
