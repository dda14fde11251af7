//! The readers: one file for each format, behind the [`Format`] trait and listed in [`ALL`].
//!
//! A reader does no I/O and builds no Arrow arrays. It describes a record and emits candidate
//! rows through [`Output`]. Where a row depends on other records, it emits facts instead, and
//! turns all the facts of a scope into rows in [`Format::resolve`].

mod anthropic;
mod bedrock;
mod claude_code;
mod codex;
pub mod foundation_ai;
mod gemini;
mod generic;
pub mod griptape;
pub mod korchestrator;
mod openai;
mod otlp;
mod output;
mod tokens;

use std::any::Any;
use std::borrow::Cow;

pub(crate) use generic::{Generic, find_override, read_by_pointers};
pub use output::{Arrival, Given, Head, Output, Stamp, Wanted};
use tokens::Tokens;

use crate::id::Id;
use crate::schema::{Fact, Rows};
use crate::text::Text;
use runlake_models::json::Json;

/// In the order in which they are tried. The last takes any object.
const ALL: [&dyn Format; 11] = [
    &foundation_ai::FoundationAi,
    &claude_code::ClaudeCode,
    &korchestrator::Korchestrator,
    &codex::Codex,
    &otlp::Otlp,
    &openai::OpenAi,
    &anthropic::Anthropic,
    &gemini::Gemini,
    &bedrock::Bedrock,
    &griptape::Griptape,
    &generic::Generic,
];

pub trait Format: Sync {
    /// The value of the `format` column.
    fn name(&self) -> &'static str;

    /// The field that holds a record's type, and the types that a user's own can be declared like.
    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &[])
    }

    fn recognises(&self, record: Json) -> bool;

    /// Why a record of this format cannot be taken.
    fn refusal(&self, _record: Json) -> Option<String> {
        None
    }

    /// The records that this one bundles, if it is a bundle.
    fn unbundle(&self, _record: Json) -> Option<Result<Vec<String>, String>> {
        None
    }

    /// The record's own id. A log is known by that of its first record.
    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>>;

    /// Whether equal content means the same record. If not, equal records of one log are separate events.
    fn is_its_content(&self, record: Json) -> bool {
        self.id(record).is_some()
    }

    /// False for a record that says nothing about any call, and so can be passed over when only calls are wanted.
    fn concerns_calls(&self, _record: Json) -> bool {
        true
    }

    /// Sees a log's records in order, and returns what `read` will need of those before this one.
    fn follow(&self, _record: Json, _doc_id: Id, _trail: &mut Trail) -> Option<Text> {
        None
    }

    /// Describes the record and emits its rows. Depends on nothing but the record and `output`.
    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>);

    /// The rows that follow from `facts`, which hold every fact of the scopes they are in or link to.
    fn resolve(&self, _facts: &[&Fact], _rows: &mut Rows) {}
}

pub fn recognise(record: Json) -> &'static dyn Format {
    ALL.into_iter()
        .find(|format| format.recognises(record))
        .unwrap_or(&generic::Generic)
}

/// The format that has the known type `name`.
pub fn with_type(name: &str) -> Option<&'static dyn Format> {
    ALL.into_iter()
        .find(|format| format.types().1.contains(&name))
}

pub fn known_types() -> impl Iterator<Item = &'static str> {
    ALL.into_iter().flat_map(|format| format.types().1).copied()
}

/// The rows that follow from facts of any formats.
pub fn resolve<'f>(facts: impl Iterator<Item = &'f Fact> + Clone) -> Rows {
    let mut rows = Rows::default();
    for format in ALL {
        let mut own: Vec<&Fact> = facts
            .clone()
            .filter(|fact| &*fact.format == format.name())
            .collect();
        own.sort_by_key(|fact| (fact.created_at, fact.doc_id, fact.number));
        format.resolve(&own, &mut rows);
    }
    rows
}

/// What readers remember while they follow one log.
#[derive(Default)]
pub struct Trail {
    /// The file's name without folder or extension.
    pub file_name: Text,
    states: Vec<Box<dyn Any + Send>>,
}

impl Trail {
    pub fn new(file_name: &str) -> Self {
        Self {
            file_name: file_name.into(),
            states: Vec::new(),
        }
    }

    /// Runs `step` on the reader's own state, which starts as the default.
    fn with<S: Any + Send + Default, T>(&mut self, step: impl FnOnce(&mut S) -> T) -> T {
        if let Some(state) = self
            .states
            .iter_mut()
            .find_map(|state| state.downcast_mut())
        {
            return step(state);
        }
        let mut state = S::default();
        let result = step(&mut state);
        self.states.push(Box::new(state));
        result
    }
}

/// Fails if one of the user's types is like a type that no reader knows.
pub fn check_types(types: &[crate::settings::TypeOverride]) -> crate::Result<()> {
    for custom in types {
        if let Some(like) = custom.like.as_deref()
            && with_type(like).is_none()
        {
            let advice = crate::text::suggest(like, known_types());
            let name = &custom.name;
            return Err(crate::Error::invalid(format!(
                "the type `{name}` is like `{like}`, which is not a known type{advice}"
            )));
        }
    }
    Ok(())
}
