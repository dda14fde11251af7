//! The two sides of reading a record. A format implements [`Format`] and writes what it finds to an [`Output`]. The
//! pipeline gives records to a [`Collector`], and takes the documents and findings from it.

mod agent;
mod arrival;
mod collector;
mod counts;
mod database;
mod environment;
pub(crate) mod excerpt;
mod format;
pub(crate) mod hosts;
mod log_state;
mod needs;
mod outline;
mod output;
mod relations;
mod residue;
mod stats;
mod tool_definitions;
mod tool_texts;

pub(crate) mod wrapped_ids;

pub use self::agent::Agent;
pub use self::arrival::{Arrival, Given};
pub use self::collector::{Collector, Recognised};
pub(crate) use self::counts::has_hint;
pub use self::counts::holds_counts;
pub use self::database::{Database, DatabaseLog, DatabaseReader, DatabaseRow};
pub use self::environment::Environment;
pub(crate) use self::format::begin_accounting;
pub use self::format::{Format, Member};
pub use self::log_state::{LogState, RecordContext};
pub use self::needs::Needs;
pub use self::outline::{After, Outline, Step};
pub(crate) use self::output::{CallLink, Head};
pub use self::output::{Output, ReaderSettings};
pub use self::relations::{InSequence, Relations};
pub use self::stats::{ReadStats, Unread};
pub use self::tool_definitions::{ToolDefinition, tool_definitions};

/// The largest record accepted.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
