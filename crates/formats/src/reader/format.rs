//! The trait that each format implements.

use runlake_json::json::{Joined, Json, minify};

use super::agent::Agent;
use super::counts::Rules;
use super::log_state::{LogState, RecordContext};
use super::outline::Outline;
use super::output::Output;
use super::relations::Relations;
use crate::id::Id;
use crate::rows::Document;

/// All that runlake knows of one format. Only the first three methods are required.
///
/// # Laws
///
/// The tests run each format's scene and check all of these but the third, which they measure for the formats that
/// have long traces, threads or sessions.
///
/// 1. **Order and repetition.** The same files in any order, any number of times and in any
///    commits give the same tables as one ingest, and so does `rebuild`. So [`read`](Self::read)
///    depends on nothing but the record, its arrival and the settings, and all candidates and
///    sightings that stand for one thing have one id.
/// 2. **Cuts.** A log that is cut into files anywhere, with or without overlap, gives the calls
///    and counts of the whole. So where [`follow`](Self::follow) can find nothing before a record,
///    the pieces must still find each other. A strong id is enough for that. Without one, `read`
///    adds a [tie](crate::rows::TieKind) or a fact.
/// 3. **Growth.** The work of a commit follows what it adds. So no id, key or bucket is shared by
///    a whole trace, thread or day.
/// 4. **Silence.** Each count is taken, known to repeat, or reported. So the reader calls `Output::account_for`
///    with each sighting and the part of the record that it was made of, and `Output::pass_over` with a part that
///    only repeats other records. Any other count makes the record unread.
/// 5. **Pruning.** A record's skeleton gives the calls, tool calls and runs of the whole.
///    So what those need of a text is taken through `Output::derive_from_text`.
pub trait Format: Sync {
    /// The value of the `format` column.
    fn name(&self) -> &'static str;

    /// Whether the record is of this format. The first format that says so reads it.
    fn recognises(&self, record: Json) -> bool;

    /// Describes the record and emits what it holds. It calls `Output::head` first.
    fn read(&self, record: Json, output: &mut Output);

    /// The further values of the `format` column that `read` may give, for other agents that write this format.
    fn other_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// Raise this when the same documents would give other rows. Stores then say that a rebuild is due.
    fn revision(&self) -> u32 {
        1
    }

    /// The policy for pruning: whether only the format's makers name its fields. If anyone may add fields, pruning
    /// keeps nothing under one such as `input` or `message`, since an `id` or a `name` there may be a user's text. So
    /// the default keeps less.
    fn has_fixed_fields(&self) -> bool {
        false
    }

    /// The fields, at any depth, whose counts are never those of the record's own call, such as running totals.
    fn restating_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// The places of the values that pruning must take although they may look like ids or names, as JSON pointers.
    fn text_pointers(&self) -> &'static [&'static str] {
        &[]
    }

    /// The coding agents that write this format, which `--local` looks for. Their sessions also inherit the labels of
    /// the log events that name them.
    fn agents(&self) -> &'static [Agent] {
        &[]
    }

    /// Sees a log's records in order, and returns the *context* of this one: what `read` will need of those before
    /// it. It is stored with the document and outlives pruning, so it must hold no text. Erasing a customer takes the
    /// fields `cwd` and `project` out of it.
    fn follow(&self, _record: Json, _doc_id: Id, _log: &mut LogState) -> Option<RecordContext> {
        None
    }

    /// Whether the bytes of `line` show that it is of this format and has no bearing on calls, so that the cost table
    /// need not parse it. `earlier` is the last record before it that was parsed, and is of this format. The line may
    /// be damaged, so this must be false if any part of it could have held a count, or changed what `follow` says of
    /// a later call.
    fn is_irrelevant(&self, _line: &[u8], _earlier: Json) -> bool {
        false
    }

    /// Why a record of this format cannot be taken, such as a version that is too new.
    fn refusal(&self, _record: Json) -> Option<String> {
        None
    }

    /// The field that holds a record's type, and the types that a user's own can be declared like.
    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &[])
    }

    /// The records that this one bundles, if it is a bundle such as a page of an API, or why they cannot be taken.
    fn unbundle<'j>(&self, _record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        None
    }

    /// The field that `unbundle` copies into every member. It describes their sender and none of their calls, so it is
    /// not searched for unread counts, and readers see only its text.
    fn shared_field(&self) -> Option<&'static str> {
        None
    }

    /// If the record is a file that its producer writes again and again, the list that grows in it.
    fn history<'j>(&self, _record: Json<'j>) -> Json<'j> {
        Json::default()
    }

    /// If its producer rewrites the record, what all its versions share. Erasing one keeps the later ones out.
    fn versions(&self, _record: Json) -> Option<Id> {
        None
    }

    /// What a dataset needs of the record besides its rows: where the conversation forks, and its system prompt.
    fn outline(&self, _record: Json) -> Outline {
        Outline::default()
    }

    /// How the record belongs with others, beyond its run and its rows. It inherits their labels.
    fn relations(&self, _record: Json, _document: &Document) -> Relations {
        Relations::default()
    }
}

impl dyn Format + '_ {
    pub fn has_name(&self, name: &str) -> bool {
        self.name() == name || self.other_names().contains(&name)
    }
}

/// Starts to account for the counts of `record`, by the rules of its `format`.
pub(crate) fn begin_accounting(format: &dyn Format, record: Json, output: &mut Output) {
    output.ledger.begin(Rules {
        // In JSON of no known format, a field called `input` or `request` may hold anything.
        skips_conversation: format.name() != "json",
        scans_prose: format.name() == "json",
        skips_strings: format.has_fixed_fields(),
        restating_fields: format.restating_fields(),
        ignored_fields: output.settings.ignored_counts,
    });
    if let Some(shared) = format.shared_field() {
        output.pass_over(record.get(shared));
    }
}

/// One record of a bundle.
pub enum Member<'j> {
    Text(String),
    /// An object with some fields of its bundle, such as a span with its resource and scope.
    Joined(Joined<'j>),
}

impl Member<'_> {
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Joined(joined) => joined.text(),
        }
    }

    pub(crate) fn minified(text: &str) -> Self {
        Self::Text(minify(text, usize::MAX))
    }
}
