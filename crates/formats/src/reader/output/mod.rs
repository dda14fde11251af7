//! Where a reader puts what it finds in a record.
//!
//! A reader calls [`Output::head`], makes blank rows with the methods of [`Output::stamp`], fills them in and adds them.
//!
//! | to | call |
//! | --- | --- |
//! | describe the record | `head`, `describe` |
//! | get a name for a row | `name`, `intern`, `log_key` |
//! | add a row | `add_sighting`, `add_message`, `add_tool_call`, `add_run` |
//! | add what depends on other records | `add_fact`, with `identify_host` and `complete_tool_call` for the rows inside it |
//! | skip work that is not wanted | `wants_text`, `wants_rows`, `wants_usage_rows` |
//! | stay right after pruning | `derive_from_text`, `keep_names` |
//! | say what became of the record's counts | `account_for`, `pass_over` |

mod labels;

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashSet;
use runlake_json::json::Json;
use runlake_json::time::Time;
use runlake_models::TypeOverride;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arrival::{Arrival, Given};
use super::counts::{Ledger, Scope};
use super::hosts;
use super::needs::Needs;
use super::residue::Residue;
use super::stats::ReadStats;
use super::tool_texts::set_texts;
use super::wrapped_ids::{inside_litellm_id, request_of_body};
use crate::facts::{FactRule, Findings};
use crate::id::Id;
use crate::label_map::LabelMap;
use crate::rows::{Claim, Flags, FromCall, Kind, Message, Run, Sighting, Stamp, ToolCall, Trust};
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, Text, clip};

/// The settings of a store that readers look at.
#[derive(Clone, Copy)]
pub struct ReaderSettings<'a> {
    /// Label names, each with the JSON pointer to its value.
    pub label_pointers: &'a BTreeMap<String, String>,
    pub label_maps: &'a [LabelMap],
    /// Instrumentation scopes whose input count leaves the cache out, and those whose count includes it.
    pub input_excludes_cache: &'a [String],
    pub input_includes_cache: &'a [String],
    /// The fields whose counts the user knows to be of no call.
    pub ignored_counts: &'a [String],
}

/// What a reader says of a record as a whole.
#[derive(Default)]
pub(crate) struct Head<'a> {
    /// The value of the `format` column, if that is not the name of the format that reads the record.
    pub(crate) format: Option<&'static str>,
    /// The collection that the record belongs to, such as its session. A key that was given at ingest wins.
    pub(crate) key: Option<Cow<'a, str>>,
    pub(crate) run_id: Option<Cow<'a, str>>,
    pub(crate) record_type: Option<Cow<'a, str>>,
    pub(crate) created_at: Option<Time>,
    /// The labels that the format offers, each as its name and its value.
    pub(crate) labels: &'a [(&'a str, Option<&'a str>)],
}

/// How a message or a tool call names its model call: by the `call_id` if that is certain, or else through a sighting.
#[derive(Clone, Default)]
pub(crate) enum CallLink {
    #[default]
    Unknown,
    Certain(String),
    /// The id or alias of a sighting.
    Through(Id),
}

impl CallLink {
    pub(crate) fn write_to(&self, row: &mut impl FromCall) {
        let (call_id, sighting) = row.call_mut();
        match self {
            Self::Unknown => {}
            Self::Certain(id) => *call_id = Some(id.clone()),
            Self::Through(id) => *sighting = Some(*id),
        }
    }
}

/// The record that is being read, and what its reader has said of it so far.
#[derive(Default)]
pub(crate) struct Current<'a> {
    pub(crate) json: Json<'a>,
    /// The user's own type that it is of.
    pub(crate) custom_type: Option<&'a TypeOverride>,
    /// The length of an end of its text that many records share, which the store then keeps once.
    pub(crate) shared_end: usize,
    /// The model call that its replies and tool requests come from.
    pub(crate) call: CallLink,
    pub(crate) format: &'static str,
    pub(super) record_type: Option<Text>,
    pub(super) title: Option<String>,
    pub(super) summary: Option<String>,
}

/// Takes the findings of many records, one record at a time.
pub struct Output<'a> {
    pub found: Findings,
    pub stats: ReadStats,
    /// What all rows of the record share, as `head` has set it. Its methods make the blank rows.
    pub stamp: Stamp,
    /// The record's file, log and position, and the context that `Format::follow` gave it.
    pub(crate) arrival: Arrival,
    /// What the user said of the record at ingest.
    pub(crate) given: Given,
    pub(crate) record: Current<'a>,
    pub(crate) settings: ReaderSettings<'a>,
    pub(crate) labels: labels::LabelState,
    pub(crate) ledger: Ledger<'a>,
    /// Any value that a reader wants to use again for the next record, to save work. It may be gone by then.
    pub(crate) cache: Option<Rc<dyn Any>>,
    pub(super) residue: Residue,
    pub(super) interned: HashSet<Text>,
    pub(super) needs: Needs,
}

impl<'a> Output<'a> {
    pub(super) fn new(settings: ReaderSettings<'a>, needs: Needs) -> Self {
        Self {
            found: Findings::default(),
            stats: ReadStats::default(),
            stamp: Stamp::default(),
            arrival: Arrival::default(),
            given: Given::default(),
            record: Current::default(),
            settings,
            labels: labels::LabelState::default(),
            ledger: Ledger::default(),
            cache: None,
            residue: Residue::default(),
            interned: HashSet::default(),
            needs,
        }
    }

    /// Sets what all rows of the record share. It comes before all other calls.
    pub(crate) fn head(&mut self, head: Head) {
        fn set(slot: &mut Option<Text>, text: Option<&str>) {
            if slot.as_deref() != text {
                *slot = text.map(Text::from);
            }
        }
        let format = head.format.unwrap_or(self.record.format);
        if &*self.stamp.format != format {
            self.stamp.format = self.intern(format);
        }
        set(
            &mut self.stamp.key,
            self.given.key.as_deref().or(head.key.as_deref()),
        );
        set(&mut self.stamp.run_id, head.run_id.as_deref());
        if self.wants_text() {
            self.record.record_type = head
                .record_type
                .map(|name| self.intern(&clip(&name, TITLE_BYTES)));
        }
        self.stamp.created_at = head.created_at.or(self.given.time);
        self.stamp.time_is_given = head.created_at.is_none() && self.given.time.is_some();
        labels::set(head.labels, self);
    }

    /// Sets the title and summary. Where there is none, the type and the start of the record stand in.
    pub(crate) fn describe(&mut self, title: Option<Cow<str>>, summary: Option<Cow<str>>) {
        let bounded = |text: Cow<str>, limit| -> String {
            if text.len() > limit {
                clip(&text, limit).into_owned()
            } else {
                text.into_owned()
            }
        };
        self.record.title = title.map(|title| bounded(title, TITLE_BYTES));
        self.record.summary = summary.map(|summary| bounded(summary, SUMMARY_BYTES));
    }

    /// A JSON value as a name for a row, such as that of a model or a tool.
    pub(crate) fn name(&mut self, value: Json) -> Option<Text> {
        Some(self.intern(&value.name()?))
    }

    /// Returns the one allocation that all equal names share. Pruning keeps such names in the record.
    pub(crate) fn intern(&mut self, text: &str) -> Text {
        self.interned.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.interned.insert(text.clone());
            text
        })
    }

    /// The key for a record that names none: the one that was given at ingest, or else the name of its log.
    pub(crate) fn log_key(&self) -> Text {
        self.given.key.as_ref().unwrap_or(&self.arrival.log).clone()
    }

    /// Adds what the record says of one model call. The replies and tool calls that are added after it are that call's.
    #[inline]
    pub(crate) fn add_sighting(&mut self, sighting: impl Into<Box<Sighting>>) {
        let mut sighting = sighting.into();
        self.identify_host(&mut sighting);
        // The log of the request has the call, and this copy of its body can only fill gaps.
        if let Some(request) = request_of_body(&self.arrival.source) {
            sighting.request_id = Some(request.into());
            sighting.trust = Trust::Hearsay;
        }

        if self.wants_rows() && sighting.trust != Trust::Hearsay {
            self.record.call = match sighting.certain_call_id() {
                Some(id) => CallLink::Certain(id.into()),
                None => CallLink::Through(sighting.id),
            };
        }
        self.found.sightings.add_boxed(sighting);
    }

    pub(crate) fn add_message(&mut self, mut message: Message) {
        if !self.needs.messages {
            return;
        }
        if message.kind.is_some_and(Kind::is_from_model) {
            self.record.call.write_to(&mut message);
        }
        self.found.messages.add(message);
    }

    /// Adds a tool's call, its result or both.
    pub(crate) fn add_tool_call(&mut self, mut call: ToolCall, arguments: Json, result: Json) {
        if self.wants_rows() {
            self.complete_tool_call(&mut call, arguments, result);
            self.found.tool_calls.add(call);
        }
    }

    /// Gives `call` its texts, and all that follows from them and from its other fields. `add_tool_call` does this itself.
    pub(crate) fn complete_tool_call(
        &mut self,
        call: &mut ToolCall,
        arguments: Json,
        result: Json,
    ) {
        call.measure();
        if call.exit_code.is_some_and(|code| code != 0) {
            call.is_error = Some(true);
        }
        if call.claim != Claim::ResultOnly {
            self.record.call.write_to(call);
        }
        set_texts(call, arguments, result);
        let length = |text: &Option<String>| text.as_ref().map(|text| text.len() as i64);
        (call.arguments_bytes, call.result_bytes) = self.measure_text("tool_bytes", || {
            (length(&call.arguments), length(&call.result))
        });
        call.arguments_check = self.measure_text("arguments_check", || {
            Some(i64::from(Id::of(call.arguments.as_ref()?).prefix() as u16))
        });
        if !self.needs.tool_texts {
            call.drop_texts();
        }
    }

    /// Adds what the record says of its run.
    pub(crate) fn add_run(&mut self, run: Run) {
        if self.wants_rows() {
            self.found.runs.add(run);
        }
    }

    /// Adds something whose rows depend on other records. Its rule runs at the commit.
    pub(crate) fn add_fact(&mut self, fact: impl FactRule) {
        self.found.facts.extend([fact]);
    }

    /// Sets the provider if the response's id shows the host, since an SDK names the model's maker whichever host it
    /// calls. An id that a gateway has wrapped is unwrapped first. `add_sighting` does this itself.
    pub(crate) fn identify_host(&mut self, sighting: &mut Sighting) {
        if let Some(inner) = sighting.response_id.as_deref().and_then(inside_litellm_id) {
            let wrapped = sighting.response_id.replace(inner);
            self.keep_names(wrapped.map(Into::into));
        }
        if let Some(host) = sighting
            .response_id
            .as_deref()
            .and_then(hosts::by_response_id)
        {
            sighting.provider = Some(self.intern(host));
        }
    }

    /// Whether anything but calls is wanted. If not, a reader may skip the rest.
    pub(crate) fn wants_text(&self) -> bool {
        self.needs.text()
    }

    /// Whether messages, tool calls and runs are wanted. If not, a reader need only describe the record.
    pub(crate) fn wants_rows(&self) -> bool {
        self.needs.rows
    }

    /// Whether the calls become rows, and so need what no sum does, such as the cost that a record states.
    pub(crate) fn wants_usage_rows(&self) -> bool {
        self.needs.usage_rows
    }

    pub(crate) fn is_pruned(&self) -> bool {
        self.arrival.pruned_at.is_some()
    }

    /// Returns what `take` makes of the record's text, such as an exit code. Pruning stores that value under `name`,
    /// and a pruned record gets it back from there. So the value must hold none of the text.
    pub(crate) fn derive_from_text<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &'static str,
        take: impl FnOnce() -> T,
    ) -> T {
        self.residue.derive(name, take)
    }

    /// [`Self::derive_from_text`] for a value that would be wrong if it were taken from a skeleton. A record that was
    /// pruned before runlake took such a value has the default.
    pub(crate) fn measure_text<T: Default + Serialize + DeserializeOwned>(
        &mut self,
        name: &'static str,
        take: impl FnOnce() -> T,
    ) -> T {
        if self.residue.has_lost(name) {
            return T::default();
        }
        self.residue.derive(name, take)
    }

    /// Has pruning keep these values, whatever they look like. It keeps the names and ids that reach a row anyway,
    /// so this is for others that the reader goes by, such as a tag under an unusual name.
    pub(crate) fn keep_names<'t>(&mut self, more: impl IntoIterator<Item = Cow<'t, str>>) {
        if let Residue::Recording { names, .. } = &mut self.residue {
            names.extend(more.into_iter().map(Cow::into_owned));
        }
    }

    /// Says that `sighting`, which has all its figures, was made of `part` of the record. If it does not explain every
    /// count there, it is flagged and the record is unread.
    pub(crate) fn account_for(&mut self, part: Json, sighting: &mut Sighting) {
        self.account(part, Scope::Call, sighting);
    }

    /// The same for a part that is the call's usage object, in which any number is taken for a count.
    pub(crate) fn account_for_usage(&mut self, usage: Json, sighting: &mut Sighting) {
        self.account(usage, Scope::Usage, sighting);
    }

    fn account(&mut self, part: Json, scope: Scope, sighting: &mut Sighting) {
        let (record, ledger) = (self.record.json, &mut self.ledger);
        // A skeleton has lost some of the strings that had counts, so the verdict is kept when a record is pruned.
        let is_explained = self.residue.has_lost("is_explained")
            || self.residue.derive("is_explained", || {
                ledger.check(record, part, scope, sighting)
            });
        if !is_explained {
            sighting.flags.add(Flags::UNREAD_COUNT);
        }
        self.pass_over(part);
    }

    /// Looks for counts in the rest of `record`. It stays unread if pruning takes those away with their text.
    pub(super) fn close_accounts(&mut self, record: Json) {
        self.ledger.close(record);
        let was_unread = self.is_pruned() && !self.residue.has_lost("is_unread");
        if was_unread {
            self.ledger.unread.get_or_insert_default();
        } else if self.ledger.unread.is_some() {
            self.residue.derive("is_unread", || true);
        }
    }

    /// Says that the counts in `part` of the record repeat those of other records, or are not of any call.
    pub(crate) fn pass_over(&mut self, part: Json) {
        self.ledger.settle(part);
    }
}
