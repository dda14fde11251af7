//! Collecting the rows of each run. They lie in the order of their arrival, and a run may have some in every file. So
//! each table is read once, and the rows wait by run in a temporary file.
//!
//! A resumed session repeats the lines of an earlier one, whose messages and tool calls the tables have only once. It
//! borrows those.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use foldhash::HashMap;
use rayon::prelude::*;
use runlake_formats::formats::recognise;
use runlake_formats::id::Id;
use runlake_formats::reader::{Outline, Step, ToolDefinition, tool_definitions};
use runlake_formats::rows::{Kind, Message, ToolCall};
use runlake_formats::text::{PRUNED, Text};
use runlake_json::json::Parsed;
use runlake_json::time::Time;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::sync::lock;
use runlake_store::{DataFile, Error, Result, View};
use serde::{Deserialize, Serialize};

use crate::Progress;
use crate::spool::{Spool, Spooled};

/// So many bytes of rows wait in memory, and so many are read at a time.
const MEMORY_BYTES: usize = 32 << 20;
const BATCH_BYTES: usize = 16 << 20;
const DOCUMENT_COLUMNS: [&str; 6] = [
    "doc_id",
    "format",
    "run_id",
    "created_at",
    "position",
    "body",
];

/// What a document says beyond its rows.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) doc_id: Id,
    pub(super) time: Option<Time>,
    pub(super) position: i64,
    pub(super) outline: Outline,
    pub(super) tools: Vec<ToolDefinition>,
}

/// Some or all of those of one run.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Rows {
    pub(super) messages: Vec<Message>,
    pub(super) tool_calls: Vec<ToolCall>,
    pub(super) records: Vec<Record>,
}

impl Rows {
    pub(super) fn is_pruned(&self) -> bool {
        let contents = self.messages.iter().map(|message| &message.content);
        let results = self.tool_calls.iter().map(|call| &call.result);
        contents
            .chain(results)
            .any(|text| text.as_deref() == Some(PRUNED))
    }

    /// A session that was resumed and then left has only borrowed replies.
    pub(super) fn has_reply_of(&self, run_id: &str) -> bool {
        let replies = self
            .messages
            .iter()
            .filter(|message| message.kind == Some(Kind::Reply));
        let runs = replies.map(|message| &message.run_id);
        runs.chain(self.tool_calls.iter().map(|call| &call.run_id))
            .any(|run| run.as_deref() == Some(run_id))
    }
}

/// The id of the message that this is the id of a part of. Later parts have ids such as `ID:2`.
pub(super) fn whole_id(message_id: &str) -> &str {
    message_id.split(':').next().unwrap_or_default()
}

pub(super) struct Gathered {
    /// The format and the id of each.
    pub(super) runs: Vec<(Text, Text)>,
    /// The packed rows, each lot with the number of its run, in that order.
    lots: Vec<(usize, Spooled)>,
}

struct Reading<'a> {
    view: &'a View,
    numbers: HashMap<(&'a str, &'a str), usize>,
    spool: Mutex<Spool>,
    /// In order, what the rows of the table at hand are borrowed by, each with the number of a run that has it. That is
    /// the line of a message, and the document of a tool call.
    borrowed_by: Vec<(Mark, usize)>,
    /// The same for the next table.
    next_borrowed_by: Mutex<Vec<(Mark, usize)>>,
}

/// Half of an id, since there is one for each line.
type Mark = u64;

fn mark(id: Id) -> Mark {
    (id.bits() >> 64) as u64
}

impl Gathered {
    pub(super) fn read(view: &View, runs: Vec<(Text, Text)>, progress: &Progress) -> Result<Self> {
        let numbers = runs
            .iter()
            .enumerate()
            .map(|(number, (format, id))| ((&**format, &**id), number));
        let mut reading = Reading {
            view,
            numbers: numbers.collect(),
            spool: Spool::new(MEMORY_BYTES).into(),
            borrowed_by: Vec::new(),
            next_borrowed_by: Mutex::default(),
        };
        let tables = [Table::Documents, Table::Messages, Table::ToolCalls];
        let total = tables.iter().map(|table| view.count(*table)).sum();
        let done = AtomicU64::new(0);
        let report = |rows: usize| {
            progress.report(
                done.fetch_add(rows as u64, Ordering::Relaxed) + rows as u64,
                Some(total),
            )
        };
        let mut lots = Vec::new();
        for table in tables {
            let files = view.state.files_of(table).par_iter();
            let of_files = files.map(|file| reading.file(file, &report));
            lots.extend(of_files.collect::<Result<Vec<_>>>()?.into_iter().flatten());
            reading.borrowed_by = std::mem::take(&mut lock(&reading.next_borrowed_by));
            reading.borrowed_by.par_sort_unstable();
            reading.borrowed_by.dedup();
        }
        lots.sort_by_key(|(number, _)| *number);
        Ok(Self { runs, lots })
    }

    fn lots_of(&self, run: usize) -> impl Iterator<Item = &Spooled> {
        let first = self.lots.partition_point(|(number, _)| *number < run);
        self.lots[first..]
            .iter()
            .take_while(move |(number, _)| *number == run)
            .map(|(_, lot)| lot)
    }

    pub(super) fn bytes(&self, run: usize) -> usize {
        self.lots_of(run).map(Spooled::length).sum()
    }

    pub(super) fn rows(&self, run: usize) -> Result<Rows> {
        let mut all = Rows::default();
        for lot in self.lots_of(run) {
            let rows: Rows =
                rmp_serde::from_slice(&lot.read(0..lot.length())?).map_err(Error::internal)?;
            all.messages.extend(rows.messages);
            all.tool_calls.extend(rows.tool_calls);
            all.records.extend(rows.records);
        }
        Ok(all)
    }
}

impl Reading<'_> {
    /// For each row of `batch`, the number of its run if that is wanted.
    fn run_numbers(&self, batch: &RecordBatch) -> Result<Vec<Option<usize>>> {
        let formats = column::<Text>(batch, "format")?;
        let ids = column::<Option<Text>>(batch, "run_id")?;
        let number = |(format, id): (&Text, &Option<Text>)| {
            self.numbers.get(&(format, id.as_deref()?)).copied()
        };
        Ok(formats.iter().zip(&ids).map(number).collect())
    }

    /// For each row of `batch`, the numbers of the runs that borrow it.
    fn borrowers(
        &self,
        table: Table,
        batch: &RecordBatch,
        own: &[Option<usize>],
    ) -> Result<Vec<Vec<usize>>> {
        let ids = match table {
            Table::Messages => {
                let ids = column::<Cow<str>>(batch, "message_id")?;
                ids.iter().map(|id| Id::of(whole_id(id))).collect()
            }
            _ => column::<Id>(batch, "doc_id")?,
        };
        let others = |(id, own): (Id, &Option<usize>)| {
            let first = self
                .borrowed_by
                .partition_point(|(other, _)| *other < mark(id));
            let same = self.borrowed_by[first..]
                .iter()
                .take_while(|(other, _)| *other == mark(id));
            same.map(|(_, number)| *number)
                .filter(|number| Some(*number) != *own)
                .collect()
        };
        Ok(ids.into_iter().zip(own).map(others).collect())
    }

    fn is_wanted(&self, table: Table, ids: &RecordBatch) -> Result<bool> {
        let numbers = self.run_numbers(ids)?;
        Ok(numbers.iter().any(Option::is_some)
            || self
                .borrowers(table, ids, &numbers)?
                .iter()
                .any(|runs| !runs.is_empty()))
    }

    fn file(
        &self,
        file: &DataFile,
        report: &(impl Fn(usize) + Sync),
    ) -> Result<Vec<(usize, Spooled)>> {
        let source = self.view.source(file)?;
        let columns = (file.table == Table::Documents).then_some(&DOCUMENT_COLUMNS[..]);
        let id_column = if file.table == Table::Messages {
            "message_id"
        } else {
            "doc_id"
        };
        let of_group = |group| {
            let mut lots = Vec::new();
            let ids = source.row_group(group, Some(&["format", "run_id", id_column]))?;
            if self.is_wanted(file.table, &ids)? {
                for batch in source.batches(group, columns, source.rows_in(group, BATCH_BYTES))? {
                    for (number, rows) in self.by_run(file.table, &batch?)? {
                        let mut lot = Spooled::InMemory(
                            rmp_serde::to_vec_named(&rows).map_err(Error::internal)?,
                        );
                        lock(&self.spool).take(&mut lot)?;
                        lots.push((number, lot));
                    }
                }
            }
            report(ids.num_rows());
            Ok(lots)
        };
        let lots = source
            .row_groups()
            .into_par_iter()
            .map(of_group)
            .collect::<Result<Vec<_>>>()?;
        Ok(lots.into_iter().flatten().collect())
    }

    fn by_run(&self, table: Table, batch: &RecordBatch) -> Result<BTreeMap<usize, Rows>> {
        let numbers = self.run_numbers(batch)?;
        let mut runs = BTreeMap::<usize, Rows>::new();
        let mut marks = Vec::new();
        let takers = numbers.iter().zip(self.borrowers(table, batch, &numbers)?);
        match table {
            Table::Messages => {
                for ((own, borrowers), message) in takers.zip(Message::decode(batch)?) {
                    for number in borrowers {
                        marks.push((mark(message.doc_id), number));
                        runs.entry(number)
                            .or_default()
                            .messages
                            .push(message.clone());
                    }
                    if let Some(number) = own {
                        runs.entry(*number).or_default().messages.push(message);
                    }
                }
            }
            Table::ToolCalls => {
                for ((own, borrowers), call) in takers.zip(ToolCall::decode(batch)?) {
                    for number in borrowers {
                        runs.entry(number)
                            .or_default()
                            .tool_calls
                            .push(call.clone());
                    }
                    if let Some(number) = own {
                        runs.entry(*number).or_default().tool_calls.push(call);
                    }
                }
            }
            _ => {
                add_records(batch, &numbers, &mut runs)?;
                for (number, rows) in &runs {
                    for record in &rows.records {
                        if let Some(Step::Line { id, .. }) = record.outline.step {
                            marks.push((mark(id), *number));
                        }
                    }
                }
            }
        }
        lock(&self.next_borrowed_by).extend(marks);
        Ok(runs)
    }
}

fn add_records(
    batch: &RecordBatch,
    numbers: &[Option<usize>],
    runs: &mut BTreeMap<usize, Rows>,
) -> Result<()> {
    let ids = column::<Id>(batch, "doc_id")?;
    let times = column::<Option<Time>>(batch, "created_at")?;
    let positions = column::<i64>(batch, "position")?;
    for (row, body) in column::<Cow<str>>(batch, "body")?.iter().enumerate() {
        let Some(number) = numbers[row] else {
            continue;
        };
        let parsed = Parsed::new(body);
        let format = recognise(parsed.root());
        let outline = format.outline(parsed.root());
        let tools = tool_definitions(format, parsed.root());
        let record = Record {
            doc_id: ids[row],
            time: times[row],
            position: positions[row],
            outline,
            tools,
        };
        runs.entry(number).or_default().records.push(record);
    }
    Ok(())
}
