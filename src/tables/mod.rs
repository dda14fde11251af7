//! The tables. Each is declared once, in [`declared`]; its row type, Arrow schema, encoder, decoder
//! and reference page follow from that. [`merge`] says how two candidates for one row combine.

mod column;
mod declared;
mod flags;
mod merge;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
pub(crate) use column::{Column, Money, Value, Values, timestamp_type};
pub(crate) use declared::*;
pub(crate) use flags::Flags;
pub(crate) use merge::{Candidates, Row, Rows, Totals, WORST_RANK};
use serde::{Deserialize, Serialize};

use crate::Result;

/// A kind of file in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Table {
    // The numbers are part of the stored format: index keys start with them.
    Documents = 0,
    Usage = 1,
    Messages = 2,
    ToolCalls = 3,
    Runs = 4,
    Memory = 5,
    Rejects = 6,
    Embeddings = 7,
    Facts = 8,
    Tombstones = 9,
    /// Not Parquet: the lookup index.
    Index = 10,
}

/// What [`declared`] says of one table.
pub(crate) struct Declaration {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// Each column with its description. Those without one come last and are hidden from SQL.
    pub(crate) columns: Vec<(Field, &'static str)>,
}

impl Table {
    /// The tables that SQL and exports see.
    pub(crate) const PUBLIC: [Self; 8] = [
        Self::Documents,
        Self::Usage,
        Self::Messages,
        Self::ToolCalls,
        Self::Runs,
        Self::Memory,
        Self::Rejects,
        Self::Embeddings,
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::PUBLIC.into_iter().find(|table| table.name() == name)
    }

    fn declaration(self) -> Declaration {
        match self {
            Self::Documents => Document::declaration(),
            Self::Usage => Call::declaration(),
            Self::Messages => Message::declaration(),
            Self::ToolCalls => ToolCall::declaration(),
            Self::Runs => Run::declaration(),
            Self::Memory => Memory::declaration(),
            Self::Rejects => Reject::declaration(),
            Self::Embeddings => Embedding::declaration(),
            Self::Facts => Fact::declaration(),
            Self::Tombstones => Tombstone::declaration(),
            Self::Index => Declaration { name: "index", about: "", columns: Vec::new() },
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.declaration().name
    }

    /// The columns that users see.
    pub(crate) fn schema(self) -> SchemaRef {
        let columns = self.declaration().columns.into_iter();
        Arc::new(Schema::new(columns.filter(|column| !column.1.is_empty()).map(|column| column.0).collect::<Vec<_>>()))
    }

    /// All the columns of its files.
    pub(crate) fn stored_schema(self) -> SchemaRef {
        Arc::new(Schema::new(self.declaration().columns.into_iter().map(|column| column.0).collect::<Vec<_>>()))
    }

    /// The column that time ranges and partitions go by.
    pub(crate) fn time_column(self) -> Option<&'static str> {
        match self {
            Self::Documents | Self::Usage | Self::Messages | Self::ToolCalls | Self::Memory => Some("created_at"),
            Self::Runs => Some("started_at"),
            _ => None,
        }
    }
}

/// A row type: one made by the `table!` macro.
pub(crate) trait Stored<'a>: Sized {
    const TABLE: Table;
    fn declaration() -> Declaration;
    fn encode<'r>(rows: &[&'r Self]) -> Vec<Values<'r>>;
    fn decode(batch: &'a RecordBatch) -> Result<Vec<Self>>;
}

/// The reference page for the tables and flags, as Markdown.
pub(crate) fn reference() -> String {
    let mut page = String::from(
        "# Tables\n\n<!-- Generated from src/tables by `runlake tables`. -->\n\nTimes are microseconds in UTC, \
         money is US dollars, and JSON is text. What is unknown is null.\n",
    );
    for Declaration { name, about, columns } in Table::PUBLIC.map(Table::declaration) {
        page += &format!("\n## {name}\n\n{}\n\n| column | type | holds |\n| --- | --- | --- |\n", about.trim());
        for (field, about) in columns.iter().filter(|column| !column.1.is_empty()) {
            let kind = match field.data_type() {
                DataType::Int64 => "bigint",
                DataType::Boolean => "boolean",
                DataType::Timestamp(..) => "timestamptz",
                DataType::Decimal128(..) => "decimal(18, 9)",
                DataType::Binary => "bytea",
                DataType::List(_) => "real[]",
                _ => "text",
            };
            let null = if field.is_nullable() { "" } else { ", not null" };
            page += &format!("| `{}` | {kind}{null} | {} |\n", field.name(), about.trim());
        }
    }
    page += "\n## Flags of a usage row\n\n| flag | meaning |\n| --- | --- |\n";
    Flags::ALL.iter().fold(page, |page, (_, name, meaning)| format!("{page}| `{name}` | {meaning} |\n"))
}
