//! Keeping the messages of a log in its order, although their positions go by their times.

use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

/// The latest time that the messages of a log have had.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Clock(Option<Time>);

impl Clock {
    /// Takes the time of the next message. Returns the one to place it by, if its own is missing or would put it back.
    pub(crate) fn follow(&mut self, time: Option<Time>) -> Option<Time> {
        if time < self.0 {
            return self.0;
        }
        self.0 = time;
        None
    }
}
