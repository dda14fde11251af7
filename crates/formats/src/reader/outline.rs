//! What a record says of the shape of its conversation, beyond its messages and tool calls. Only a dataset needs this, so
//! it is read from the stored record and kept in no table.

use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use crate::id::Id;

#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    pub step: Option<Step>,
    /// The system prompt, where that is no message.
    pub instructions: Option<String>,
    /// A command to the agent, as the user typed it. Its messages have it in the tooling's own markup.
    pub command: Option<String>,
}

/// Where a record stands among the others of its run.
#[derive(Serialize, Deserialize)]
pub enum Step {
    /// A line of a transcript that may fork. `id` is the hash of the id of its first message. It `is_aside` if a
    /// sub-agent wrote it into its parent's log.
    Line {
        id: Id,
        after: After,
        is_aside: bool,
    },
    /// It takes the message with this id out of the conversation, and all after it.
    RewindTo(String),
    /// It takes so many of the last prompts out, with all after them.
    RollBack(usize),
    /// The session as it was at `updated`, with all from `undone_from` on taken back. Only the latest holds.
    Session {
        updated: Time,
        undone_from: Option<Time>,
    },
    /// A row of a `table` that is read anew when it changes. A prompt that is read at the position of older rows, or
    /// before them, shows that those were deleted.
    Row { table: Id, is_prompt: bool },
    /// What is said below a tool's span is a conversation of its own.
    Span {
        id: Id,
        parent: Option<Id>,
        is_tool: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum After {
    Line(Id),
    /// It begins the conversation.
    Nothing,
    /// Whichever line was written last.
    Latest,
}

impl From<Step> for Outline {
    fn from(step: Step) -> Self {
        Self {
            step: Some(step),
            ..Self::default()
        }
    }
}
