//! The conversations of a store, one at a time.

use std::sync::Mutex;

use pyo3::prelude::*;
use runlake_store::sync::lock;

use crate::work::exception;

/// About so many bytes go to Python at once.
const BATCH_BYTES: usize = 4 << 20;

#[pyclass(frozen, module = "runlake._runlake")]
pub(crate) struct Conversations(pub(crate) Mutex<runlake::Conversations>);

#[pymethods]
impl Conversations {
    /// The next few as JSON, each with its run's id. There are none at the end.
    fn take(&self, py: Python) -> PyResult<Vec<String>> {
        let take = || {
            let mut lines = Vec::new();
            let mut bytes = 0;
            let mut conversations = lock(&self.0);
            while bytes < BATCH_BYTES
                && let Some(conversation) = conversations.next().transpose()?
            {
                bytes += conversation.messages.len();
                lines.push(conversation.to_json(true));
            }
            Ok(lines)
        };
        py.detach(take).map_err(exception)
    }
}
