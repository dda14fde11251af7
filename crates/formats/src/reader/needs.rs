//! What is to be made of some records.

/// What a sink needs besides the calls. No work is done for the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Needs {
    /// The rows of `documents`.
    pub documents: bool,
    /// Tool calls, runs, failed calls and memory, with all that lets a later record find them.
    pub rows: bool,
    /// The rows of `messages` besides those.
    pub messages: bool,
    /// The texts of tool calls, which `tool_io` shows.
    pub tool_texts: bool,
    /// The id of every record. Without this, a line that [has no bearing on calls](super::Format::is_irrelevant) is
    /// not even parsed.
    pub every_id: bool,
    /// The calls become rows of `usage`, and are not only summed. Without this, credentials stay in the records, so that
    /// whoever shows a name has to search it, and a reader may leave out the costs and reasons that a record states.
    pub usage_rows: bool,
}

impl Needs {
    pub const ALL: Self = Self {
        documents: true,
        rows: true,
        messages: true,
        tool_texts: true,
        every_id: true,
        usage_rows: true,
    };

    pub const CALLS: Self = Self {
        documents: false,
        rows: false,
        messages: false,
        tool_texts: false,
        every_id: false,
        usage_rows: false,
    };

    /// Whether anything is made of the records' text.
    pub fn text(self) -> bool {
        self.documents || self.rows
    }
}
