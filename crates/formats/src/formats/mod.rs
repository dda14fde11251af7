//! The formats. Each is a folder here, with a type that implements [`Format`], and a line in the list below.

use runlake_json::json::Json;

use crate::reader::wrapped_ids::request_of_body;
use crate::reader::{Agent, Format, Relations};
use crate::rows::Document;

mod buckets;
mod echoed;
pub mod uncounted;

/// Declares the module of each format, and lists them in [`ALL`] and for the tests.
macro_rules! formats {
    ($($module:ident::$format:ident,)*) => {
        $(pub mod $module;)*

        /// In the order in which they are tried.
        pub const ALL: &[&dyn Format] = &[$(&$module::$format),*];

        /// Gives the names of the formats' modules to the macro `$tests`, which makes a test of each one's scene.
        #[cfg(feature = "scenes")]
        #[macro_export]
        macro_rules! with_format_modules {
            ($tests:ident) => {
                $tests!($($module),*);
            };
        }
    };
}

// The first that recognises a record reads it, and the last takes any object.
formats! {
    foundation_ai::FoundationAi,
    qwen_code::QwenCode,
    claude_code::ClaudeCode,
    korchestrator::Korchestrator,
    codex::Codex,
    otlp::Otlp,
    gemini_cli::GeminiCli,
    opencode::OpenCode,
    codex_exec::CodexExec,
    pi::Pi,
    copilot_cli::CopilotCli,
    cline::Cline,
    litellm::LiteLlm,
    langfuse::Langfuse,
    langsmith::LangSmith,
    bedrock_logs::BedrockLogs,
    bedrock::Bedrock,
    gemini::Gemini,
    openai::OpenAi,
    anthropic::Anthropic,
    griptape::Griptape,
    wrapper::Wrapper,
    json::Generic,
}

/// Raise this when code that all formats share gives other rows for the same documents.
const SHARED_REVISION: u32 = 3;

/// A store keeps the version that its rows were derived with. It rises with each new format and each revision. If you
/// remove a format, raise [`SHARED_REVISION`] by more than that format's revision.
pub fn readers_version() -> u32 {
    /// The stores of runlake 0.2 have version 3, which stands for 17 formats and the shared code, each at revision 1.
    const OFFSET: u32 = 17 + 1 - 3;
    let of_formats: u32 = ALL.iter().map(|format| format.revision()).sum();
    of_formats + SHARED_REVISION - OFFSET
}

pub fn recognise(record: Json) -> &'static dyn Format {
    let found = ALL.iter().copied().find(|format| format.recognises(record));
    found.unwrap_or(&json::Generic)
}

/// The format that has the known type `name`.
pub fn with_type(name: &str) -> Option<&'static dyn Format> {
    ALL.iter()
        .copied()
        .find(|format| format.types().1.contains(&name))
}

/// The coding agents that write any of the formats.
pub fn agents() -> impl Iterator<Item = &'static Agent> {
    ALL.iter().flat_map(|format| format.agents())
}

/// Whether `name` is the format of a coding agent, whose log events are of the same sessions as its files.
pub fn is_agent(name: &str) -> bool {
    ALL.iter()
        .any(|format| !format.agents().is_empty() && format.has_name(name))
}

/// [`Format::relations`], with what holds in any format: Bedrock keeps a large body in a file that is named after its
/// request.
pub fn relations(format: &dyn Format, record: Json, document: &Document) -> Relations {
    let relations = format.relations(record, document);
    match relations.about {
        Some(_) => relations,
        None => relations.about(request_of_body(&document.source)),
    }
}

#[cfg(all(test, feature = "scenes"))]
#[expect(
    unreachable_pub,
    reason = "it is written as a format in the list would be"
)]
mod example;
#[cfg(all(test, feature = "scenes"))]
mod tests;
