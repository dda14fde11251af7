//! Every table's columns. A doc comment is the column's entry in the reference; a column without
//! one is kept only to resolve repeats, and is hidden.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;

use super::{Column, Declaration, Flags, Money, Stored, Table, Value, Values};
use crate::id::Id;
use crate::text::Text;
use crate::time::Time;
use crate::{Error, Result};

macro_rules! table {
    ($(#[doc = $about:literal])* $table:ident $name:literal => $row:ident $(<$a:lifetime>)? {
        $($(#[doc = $doc:literal])* $column:ident: $type:ty,)*
    }) => {
        $(#[doc = $about])*
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct $row $(<$a>)? {
            $($(#[doc = $doc])* pub $column: $type,)*
        }

        table!(@stored ($($a)? 'any) $row $(<$a>)?, $table, $name, concat!($($about),*), $($column: $type: concat!($($doc),*),)*);
    };
    (@stored ($a:lifetime $($unused:lifetime)?) $row:ty, $table:ident, $name:literal, $about:expr, $($column:ident: $type:ty: $doc:expr,)*) => {
        impl<$a> Stored<$a> for $row {
            const TABLE: Table = Table::$table;

            fn declaration() -> Declaration {
                let columns = vec![$((field::<$type>(stringify!($column)), $doc)),*];
                Declaration { name: $name, about: $about, columns }
            }

            fn encode<'r>(rows: &[&'r Self]) -> Vec<Values<'r>> {
                vec![$(Value::write(rows.iter().map(|&row| row.$column.value()))),*]
            }

            fn decode(batch: &$a RecordBatch) -> Result<Vec<Self>> {
                $(let mut $column = values::<$type>(batch, stringify!($column))?;)*
                let rows = (0..batch.num_rows()).map(|_| Some(Self { $($column: Column::from_value($column.next()?)?),* }));
                rows.collect::<Option<_>>().ok_or_else(|| Error::invalid(concat!("a row of ", $name, " lacks a required value")))
            }
        }
    };
}

fn field<'a, C: Column<'a>>(name: &str) -> Field {
    Field::new(name, C::Value::data_type(), C::NULLABLE)
}

fn values<'a, C: Column<'a>>(
    batch: &'a RecordBatch,
    name: &str,
) -> Result<std::vec::IntoIter<Option<C::Value>>> {
    let values = batch
        .column_by_name(name)
        .and_then(|array| C::Value::read(array));
    values
        .map(Vec::into_iter)
        .ok_or_else(|| Error::invalid(format!("the column `{name}` is missing or of another type")))
}

table! {
    /// One row per distinct record. Every other table is derived from this one.
    Documents "documents" => Document<'a> {
        /// A hash of the record, the same on every machine.
        doc_id: Id,
        /// The collection that the record belongs to: its run, structure, trace or conversation.
        key: Option<Text>,
        /// The reader that recognised it.
        format: Text,
        /// A JSON object of labels.
        labels: Text,
        /// The run that the record itself names.
        run_id: Option<Text>,
        /// A line to recognise it by, of at most 200 bytes.
        title: Cow<'a, str>,
        /// Its gist, in at most 500 bytes.
        summary: Cow<'a, str>,
        /// Its type, in the producer's own word.
        record_type: Option<Text>,
        /// Its own time.
        created_at: Option<Time>,
        /// When it first arrived.
        ingested_at: Time,
        /// The file that it first arrived in.
        source: Text,
        /// Its place among the records of that file, from 1.
        position: i64,
        /// The name that its log is known by, wherever the file lies.
        log: Text,
        /// What its reader needed from earlier records of the log.
        context: Option<Text>,
        /// The key, labels, model and time given at ingest, as JSON.
        given: Option<Text>,
        /// The record as it arrived, less credentials and dropped fields. Always valid JSON.
        body: Cow<'a, str>,
        /// The text before repair, where `body` had `NaN` or half a surrogate pair.
        raw: Option<Cow<'a, str>>,
    }
}

table! {
    /// One row per billed model call.
    Usage "usage" => Call {
        /// The provider's id for the call where there is one. Unique.
        call_id: String,
        /// The document that the counts come from.
        doc_id: Id,
        /// As in `documents`.
        key: Option<Text>,
        /// As in `documents`.
        format: Text,
        /// As in `documents`.
        labels: Text,
        /// The run that is credited with the call.
        run_id: Option<Text>,
        /// The earliest time that any copy gives.
        created_at: Option<Time>,
        /// What the record says, or else what the model's name implies.
        provider: Option<Text>,
        /// The model, as the record spells it.
        model: Option<Text>,
        /// All input, cache reads and writes included.
        input_tokens: Option<i64>,
        /// All output, reasoning included.
        output_tokens: Option<i64>,
        /// The part of the input that was read from a cache.
        cache_read_tokens: Option<i64>,
        /// The part of the input that was written to a cache.
        cache_write_tokens: Option<i64>,
        /// The part of those writes that was kept for an hour.
        cache_write_1h_tokens: Option<i64>,
        /// The part of the output that was reasoning.
        reasoning_tokens: Option<i64>,
        /// Input plus output.
        total_tokens: Option<i64>,
        /// Web searches that the provider ran, which it bills apart.
        web_searches: Option<i64>,
        /// `batch`, `flex`, `priority` or `fast`; null for the standard tier.
        service_tier: Option<Text>,
        /// The cost at the rates of the call's date; null if no rate is known.
        cost_usd: Option<Money>,
        /// The cost that the source itself reported.
        reported_cost_usd: Option<Money>,
        /// The price data and the entry in it that `cost_usd` comes from.
        price_source: Option<Text>,
        /// Corrections and doubts, joined by commas; see below.
        flags: Flags,
        weight: i64,
        credit_rank: i64,
        credit_time: Option<Time>,
    }
}

table! {
    /// One row per distinct message.
    Messages "messages" => Message {
        /// The producer's id for the message, or else its document's.
        message_id: String,
        /// The document that holds it whole.
        doc_id: Id,
        /// As in `documents`.
        key: Option<Text>,
        /// As in `documents`.
        format: Text,
        /// As in `documents`.
        labels: Text,
        /// The run that it is part of.
        run_id: Option<Text>,
        /// When it was written.
        created_at: Option<Time>,
        /// Orders the messages of a run.
        position: i64,
        /// `user`, `assistant`, `tool`, `system` or the producer's own word.
        role: Option<Text>,
        /// The agent that wrote it, where the format names one.
        sender: Option<Text>,
        /// Its text. Tool results and tool arguments are cut to 200 bytes.
        content: Option<String>,
        scope: Option<Text>,
        rank: i64,
    }
}

table! {
    /// One row per tool call, joined to its result.
    ToolCalls "tool_calls" => ToolCall {
        /// The producer's id for the call, or else its document's.
        tool_call_id: String,
        /// The document that holds the call.
        doc_id: Id,
        /// As in `documents`.
        key: Option<Text>,
        /// As in `documents`.
        format: Text,
        /// As in `documents`.
        labels: Text,
        /// The run that it is part of.
        run_id: Option<Text>,
        /// When the tool was called.
        created_at: Option<Time>,
        /// The tool.
        name: Option<Text>,
        /// Whether it failed; null without a result, or where the format does not say.
        is_error: Option<bool>,
        /// From the call to its result.
        duration_ms: Option<i64>,
        /// When the result came.
        ended_at: Option<Time>,
        /// The document that holds the result.
        result_doc_id: Option<Id>,
        scope: Option<Text>,
        rank: i64,
    }
}

table! {
    /// One row per run: a session, thread, trace or log.
    Runs "runs" => Run {
        /// The producer's id for the run. Unique within a format.
        run_id: Text,
        /// As in `documents`.
        key: Option<Text>,
        /// As in `documents`.
        format: Text,
        /// The labels of its first record that has any.
        labels: Text,
        /// Its objective or first prompt.
        title: Option<String>,
        /// Its latest status, in the producer's own word where there is one.
        status: Option<Text>,
        /// What went wrong.
        error: Option<String>,
        /// Its earliest time.
        started_at: Option<Time>,
        /// Its end or, in formats that mark none, its latest time.
        ended_at: Option<Time>,
        /// Its rows in `usage`.
        calls: i64,
        /// The tokens of those calls.
        total_tokens: Option<i64>,
        /// The cost of those calls.
        cost_usd: Option<Money>,
        /// The calls that `total_tokens` leaves out.
        uncounted_calls: i64,
        /// The calls that `cost_usd` leaves out.
        unpriced_calls: i64,
        origin_rank: i64,
        title_rank: i64,
        status_rank: i64,
    }
}

table! {
    /// The current working memory and reflection of each key. Earlier versions stay in `documents`.
    Memory "memory" => Memory {
        /// As in `documents`.
        key: Text,
        /// `working_memory` or `reflection`.
        record_type: Text,
        /// The current record.
        doc_id: Id,
        /// Its time.
        created_at: Option<Time>,
        /// Its JSON.
        body: String,
        ingested_at: Time,
        position: i64,
    }
}

table! {
    /// One row per record that could not be read.
    Rejects "rejects" => Reject {
        /// A hash of the record, so that it is listed once.
        reject_id: Id,
        /// The file that it first arrived in.
        source: Text,
        /// The line that it starts on, from 1.
        line: i64,
        /// Why it was refused.
        reason: String,
        /// Its bytes, less credentials and dropped fields; the first KiB if it is beyond a limit.
        bytes: Vec<u8>,
        /// As in `documents`.
        position: i64,
        /// As in `documents`.
        log: Option<Text>,
        /// As in `documents`.
        given: Option<Text>,
    }
}

table! {
    /// One row per document, embedded text and model.
    Embeddings "embeddings" => Embedding {
        /// The document that the text comes from.
        doc_id: Id,
        /// The embedding model.
        model: Text,
        /// A hash of the text.
        text_hash: Id,
        /// The vector.
        embedding: Vec<f32>,
    }
}

table! {
    /// What one record says towards rows that depend on other records too.
    Facts "facts" => Fact {
        scope: Id,
        link: Option<Id>,
        doc_id: Id,
        number: i64,
        key: Option<Text>,
        format: Text,
        labels: Text,
        run_id: Option<Text>,
        created_at: Option<Time>,
        given_model: Option<Text>,
        flags: Flags,
        payload: String,
    }
}

table! {
    /// The hash of a document, reject or call that was erased and must not come back.
    Tombstones "tombstones" => Tombstone {
        id: Id,
    }
}
