//! The tables as Arrow sees them. [`runlake_formats::rows`] declares each once, and its schema, encoder, decoder and
//! reference page follow from that.

mod column;
mod declare;
mod lists;
mod shorthand;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use runlake_formats::rows::{
    Annotation, Bookmark, Call, Document, Embedding, Fact, FailedCall, Flags, Memory, Message,
    PriceFile, Reject, Run, Sighting, Tombstone, ToolCall, ToolTexts,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::column::texts_of;
pub use self::column::{Column, MONEY_TYPE, Value, Values, timestamp_type};
pub use self::declare::column;
pub use self::lists::TextLists;
use crate::Result;

/// A kind of file in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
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
    Sightings = 11,
    /// Has no files: the index lists under it which sources each tie has.
    Ties = 12,
    Prices = 13,
    Bookmarks = 14,
    FailedCalls = 15,
    /// Has no files: it is `tool_calls` with some of its hidden columns.
    ToolIo = 16,
    Annotations = 17,
}

/// What the declaration of one table says.
pub struct Declaration {
    pub name: &'static str,
    pub about: &'static str,
    /// Each column with its description. Those without one are hidden, and come last.
    pub columns: Vec<(Field, Option<&'static str>)>,
    /// Those that can hold what a user, a model or a tool wrote.
    pub text_columns: &'static [&'static str],
}

impl Table {
    /// The tables that SQL and exports see.
    pub const PUBLIC: [Self; 11] = [
        Self::Documents,
        Self::Usage,
        Self::FailedCalls,
        Self::Messages,
        Self::ToolCalls,
        Self::ToolIo,
        Self::Runs,
        Self::Memory,
        Self::Rejects,
        Self::Annotations,
        Self::Embeddings,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::PUBLIC.into_iter().find(|table| table.name() == name)
    }

    /// The table whose files have its rows.
    pub fn stored_in(self) -> Self {
        match self {
            Self::ToolIo => Self::ToolCalls,
            other => other,
        }
    }

    /// The four bits that its keys in the index start with.
    pub(crate) fn index_number(self) -> u8 {
        match self {
            // All sixteen are taken. Entries are told apart by this number only when stale ones are removed, and a
            // store has no bookmarks then.
            Self::Annotations => Self::Bookmarks as u8,
            other => other.stored_in() as u8,
        }
    }

    fn declaration(self) -> Declaration {
        match self {
            Self::Documents => Document::declaration(),
            Self::Usage => Call::declaration(),
            Self::FailedCalls => FailedCall::declaration(),
            Self::Messages => Message::declaration(),
            Self::ToolCalls => ToolCall::declaration(),
            Self::ToolIo => {
                let mut declaration = ToolTexts::declaration();
                let shared = ToolCall::declaration().columns.into_iter();
                declaration
                    .columns
                    .splice(..0, shared.filter(|(_, about)| about.is_some()));
                declaration
            }
            Self::Runs => Run::declaration(),
            Self::Memory => Memory::declaration(),
            Self::Rejects => Reject::declaration(),
            Self::Embeddings => Embedding::declaration(),
            Self::Annotations => Annotation::declaration(),
            Self::Facts => Fact::declaration(),
            Self::Tombstones => Tombstone::declaration(),
            Self::Sightings => Sighting::declaration(),
            Self::Prices => PriceFile::declaration(),
            Self::Bookmarks => Bookmark::declaration(),
            Self::Index | Self::Ties => Declaration {
                name: "index",
                about: "",
                columns: Vec::new(),
                text_columns: &[],
            },
        }
    }

    pub fn name(self) -> &'static str {
        self.declaration().name
    }

    /// The columns that can hold what a user, a model or a tool wrote.
    pub fn text_columns(self) -> &'static [&'static str] {
        self.declaration().text_columns
    }

    /// The columns that users see.
    pub fn schema(self) -> SchemaRef {
        let columns = self.declaration().columns.into_iter();
        Arc::new(Schema::new(
            columns
                .filter(|column| column.1.is_some())
                .map(|column| column.0)
                .collect::<Vec<_>>(),
        ))
    }

    /// All the columns of its stored rows.
    pub fn stored_schema(self) -> SchemaRef {
        Arc::new(Schema::new(
            self.stored_in()
                .declaration()
                .columns
                .into_iter()
                .map(|column| column.0)
                .collect::<Vec<_>>(),
        ))
    }

    /// The column that time ranges and partitions go by.
    pub fn time_column(self) -> Option<&'static str> {
        match self {
            Self::Documents
            | Self::Usage
            | Self::FailedCalls
            | Self::Messages
            | Self::ToolCalls
            | Self::ToolIo
            | Self::Annotations
            | Self::Memory => Some("created_at"),
            Self::Runs => Some("started_at"),
            _ => None,
        }
    }
}

/// A row type: one of those that [`runlake_formats::rows`] declares.
pub trait Stored<'a>: Sized {
    const TABLE: Table;
    fn declaration() -> Declaration;
    fn encode<'r>(rows: &[&'r Self]) -> Vec<Values<'r>>;
    /// One of those columns.
    fn encode_column<'r>(rows: &[&'r Self], name: &str) -> Option<Values<'r>>;

    fn decode(batch: &'a RecordBatch) -> Result<Vec<Self>>;

    /// The rows with those of their columns that are among `names`.
    fn batch_of_columns(rows: &[&Self], names: &[&str]) -> Result<RecordBatch> {
        let column = |name: &&str| {
            Some((
                name.to_string(),
                Self::encode_column(rows, name)?.into_array()?,
            ))
        };
        Ok(RecordBatch::try_from_iter(names.iter().filter_map(column))?)
    }

    /// The rows with all the columns of their files.
    fn batch(rows: &[&Self]) -> Result<RecordBatch> {
        let columns = Self::encode(rows)
            .into_iter()
            .filter_map(Values::into_array);
        Ok(RecordBatch::try_new(
            Self::TABLE.stored_schema(),
            columns.collect(),
        )?)
    }
}

/// The columns that hold text, as a table in Markdown.
pub fn text_column_list() -> String {
    let mut list = String::from("| table | columns with text |\n| --- | --- |\n");
    for table in Table::PUBLIC
        .into_iter()
        .filter(|table| !table.text_columns().is_empty())
    {
        let columns = table
            .text_columns()
            .iter()
            .map(|column| format!("`{}.{column}`", table.name()));
        list += &format!(
            "| `{}` | {} |\n",
            table.name(),
            Vec::from_iter(columns).join(", ")
        );
    }
    list
}

/// The reference page for the tables and flags, as Markdown.
pub fn reference() -> String {
    let mut page = String::from(
        "# Tables\n\n<!-- Generated by `runlake tables`. -->\n\nTimes are microseconds in UTC, \
         money is US dollars, and JSON is text. What is unknown is null.\n\n\
         These columns can hold what a user, a model or a tool wrote. No other column does, though keys, labels \
         and paths can name people.\n\n",
    );
    page += &text_column_list();
    for Declaration {
        name,
        about,
        columns,
        ..
    } in Table::PUBLIC.map(Table::declaration)
    {
        page += &format!(
            "\n## {name}\n\n{}\n\n| column | type | holds |\n| --- | --- | --- |\n",
            about.trim()
        );
        for (field, about) in columns {
            let Some(about) = about else { continue };
            let kind = match field.data_type() {
                DataType::Int64 => "bigint",
                DataType::Boolean => "boolean",
                DataType::Timestamp(..) => "timestamptz",
                DataType::Decimal128(..) => "decimal(18, 9)",
                DataType::Binary => "bytea",
                DataType::List(_) => "real[]",
                _ => "text",
            };
            let null = if field.is_nullable() {
                ""
            } else {
                ", not null"
            };
            page += &format!("| `{}` | {kind}{null} | {} |\n", field.name(), about.trim());
        }
    }
    page += "\n## Flags of a usage row\n\n| flag | meaning |\n| --- | --- |\n";
    Flags::ALL.iter().fold(page, |page, (_, name, meaning)| {
        format!("{page}| `{name}` | {meaning} |\n")
    })
}
