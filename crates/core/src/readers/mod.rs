//! The readers: one for each format, behind the [`Reader`] trait and listed in [`ALL`].
//!
//! A reader does no I/O and builds no Arrow arrays. It describes a record, and emits sightings,
//! candidates and facts through [`Output`] for [`resolve`](crate::resolve) to settle.

mod anthropic;
mod arrival;
mod bedrock;
mod bedrock_logs;
mod chat;
mod claude_code;
mod codex;
mod echoed;
mod embedded;
mod excerpt;
pub mod foundation_ai;
mod gemini;
mod gemini_cli;
mod generic;
mod griptape;
mod hosts;
mod korchestrator;
mod labels;
mod langfuse;
mod langsmith;
mod litellm;
mod openai;
mod opencode;
pub(crate) mod otlp;
mod output;
mod project;
mod residue;
mod sequence;
mod sighting;
mod tally;
mod tokens;
mod traced;
mod trail;
mod unread;
pub(crate) mod wrapped_ids;

use runlake_json::json::{Joined, Json, Parsed, minify};

pub(crate) use arrival::{Arrival, Given};
pub(crate) use excerpt::PREVIEW_BYTES;
pub(crate) use generic::{Generic, find_override, read_by_pointers};
use output::Head;
pub(crate) use output::Output;
pub(crate) use sequence::{InSequence, in_sequence};
pub(crate) use tally::Tally;
pub use tally::Unread;
pub(crate) use trail::Carried;
pub use trail::Trail;
pub(crate) use unread::holds_counts;

use crate::id::Id;
use crate::settings::TypeOverride;
use crate::text::suggest;
use crate::{Error, Result};

/// In the order in which they are tried. The last takes any object.
const ALL: &[&dyn Reader] = &[
    &foundation_ai::FoundationAi,
    &claude_code::ClaudeCode,
    &korchestrator::Korchestrator,
    &codex::Codex,
    &otlp::Otlp,
    &gemini_cli::GeminiCli,
    &opencode::OpenCode,
    &litellm::LiteLlm,
    &langfuse::Langfuse,
    &langsmith::LangSmith,
    &bedrock_logs::BedrockLogs,
    &bedrock::Bedrock,
    &gemini::Gemini,
    &openai::OpenAi,
    &anthropic::Anthropic,
    &griptape::Griptape,
    &Generic,
];

/// Turns the records of one format into rows.
///
/// # Laws
///
/// `tests/core/laws` holds every reader to these on generated logs, but for the third, which `tests/core/growth` measures.
///
/// 1. **Order and repetition.** The same files in any order, any number of times and in any
///    commits give the same tables as one ingest, and so does `rebuild`. So [`read`](Self::read)
///    depends on nothing but the record, its arrival and the settings, and all candidates and
///    sightings that stand for one thing have one id.
/// 2. **Cuts.** A log that is cut into files anywhere, with or without overlap, gives the calls
///    and counts of the whole. So where [`follow`](Self::follow) can find nothing before a record,
///    `read` says so with a tie or a fact, and the pieces find each other.
/// 3. **Growth.** The work of a commit follows what it adds. So no id, key or bucket is shared by
///    a whole trace, thread or day.
/// 4. **Silence.** Counts that give no sighting are left for [`unread`] to find, unless the
///    reader knows them to be repeats.
/// 5. **Pruning.** A record's skeleton gives the calls, tool calls and runs of the whole.
///    So what those need of a text is taken through [`Output::of_text`].
pub(crate) trait Reader: Sync {
    /// The value of the `format` column.
    fn name(&self) -> &'static str;

    /// Whether only the format's makers name its fields. Where anyone may add any, pruning keeps nothing of what lies
    /// under a field such as `input` or `message`, since an `id` or a `name` there may be a user's text.
    fn has_fixed_fields(&self) -> bool {
        false
    }

    /// The field that holds a record's type, and the types that a user's own can be declared like.
    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &[])
    }

    fn recognises(&self, record: Json) -> bool;

    /// Why a record of this format cannot be taken.
    fn refusal(&self, _record: Json) -> Option<String> {
        None
    }

    /// The records that this one bundles, if it is a bundle, or why they cannot be taken.
    fn unbundle<'j>(&self, _record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        None
    }

    /// If the record is a file that its producer writes again and again, the list that grows in it.
    fn history<'j>(&self, _record: Json<'j>) -> Json<'j> {
        Json::default()
    }

    /// Sees a log's records in order, and returns the *context* of this one: what `read` will need
    /// of those before it. It is stored with the document.
    fn follow(&self, _record: Json, _doc_id: Id, _trail: &mut Trail) -> Option<Carried> {
        None
    }

    /// Describes the record and emits what it holds. It calls [`Output::head`] first.
    fn read(&self, record: Json, output: &mut Output);

    /// Reads the parts of a bundle in place, and returns whether the record is one. Format version 1
    /// stored bundles whole, and they keep their ids.
    fn read_parts(&self, record: Json, output: &mut Output) -> bool {
        let Some(Ok(parts)) = self.unbundle(record) else {
            return false;
        };
        for part in parts {
            let text = part.into_text();
            let part = Parsed::new(&text);
            if self.recognises(part.root()) && self.unbundle(part.root()).is_none() {
                self.read(part.root(), output);
            }
        }
        output.head(Head {
            record_type: Some("page".into()),
            ..Head::default()
        });
        output.describe(None, None);
        true
    }
}

/// One record of a bundle.
pub(crate) enum Member<'j> {
    Text(String),
    /// A span or an event, with its resource and scope.
    Joined(Joined<'j>),
}

impl Member<'_> {
    pub(crate) fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Joined(joined) => joined.text(),
        }
    }

    fn minified(text: &str) -> Self {
        Self::Text(minify(text, usize::MAX))
    }
}

/// The objects in a list, each as a record of its own.
fn page(list: Json<'_>) -> Vec<Member<'_>> {
    let objects = list.items().filter(|item| item.is_object());
    objects.map(|item| Member::minified(item.raw())).collect()
}

pub(crate) fn recognise(record: Json) -> &'static dyn Reader {
    ALL.iter()
        .copied()
        .find(|reader| reader.recognises(record))
        .unwrap_or(&Generic)
}

/// The reader that has the known type `name`.
pub(crate) fn with_type(name: &str) -> Option<&'static dyn Reader> {
    ALL.iter()
        .copied()
        .find(|reader| reader.types().1.contains(&name))
}

/// Fails if one of the user's types is like a type that no reader knows.
pub fn check_types(types: &[TypeOverride]) -> Result<()> {
    for TypeOverride { name, like, .. } in types {
        if let Some(like) = like
            && with_type(like).is_none()
        {
            let advice = suggest(like, ALL.iter().flat_map(|reader| reader.types().1));
            return Err(Error::invalid(format!(
                "the type `{name}` is like `{like}`, which is not a known type{advice}"
            )));
        }
    }
    Ok(())
}
