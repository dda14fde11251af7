//! Which run each sub-agent works for in the end.

use runlake_formats::rows::Run;
use runlake_formats::text::Text;
use runlake_store::{Result, View};

/// The id of each run that has a parent, with that of its root.
pub(super) fn of_sub_agents(view: &View) -> Result<Vec<(Text, Text)>> {
    view.pick(|run: Run| Some((run.run_id, run.parent_run_id.and(run.root_run_id)?)))
}
