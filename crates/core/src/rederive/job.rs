//! The work that [`order`](super::order) hands out and [`follow`](super::follow) does.

use std::sync::mpsc::{Receiver, SyncSender};

use arrow::array::RecordBatch;
use runlake_formats::reader::LogState;
use runlake_formats::text::Text;

use crate::write::identity::Chain;

/// Where one log stands.
#[derive(Default)]
pub(super) struct Following {
    pub(super) readers: LogState,
    pub(super) chain: Chain,
    pub(super) position: i64,
    pub(super) source: Text,
    pub(super) has_gap: bool,
    /// Some document has gone to another reader.
    pub(super) has_changed: bool,
}

/// The next `rows` documents of a job, which are of one log.
pub(super) struct Piece {
    pub(super) rows: usize,
    /// Where the log stands, unless it begins here.
    pub(super) before: Option<Receiver<Following>>,
    pub(super) after: Option<SyncSender<Following>>,
}

pub(super) struct Job {
    pub(super) documents: RecordBatch,
    pub(super) pieces: Vec<Piece>,
}
