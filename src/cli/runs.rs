//! The command `runs`.

use super::args;
use super::commands::Context;
use crate::Result;

impl Context {
    pub(super) async fn runs(&mut self, arguments: args::Runs) -> Result<()> {
        // The notes on what was read come from the calls.
        let store = self.source(&arguments.from, &["usage", "runs"])?;
        let batches = store
            .session()
            .await?
            .run(&query(&arguments), Vec::new())
            .await?;
        self.console.table(batches).await.map(drop)
    }
}

fn query(arguments: &args::Runs) -> String {
    let mut conditions = vec!["run_id = coalesce(root_run_id, run_id)".to_owned()];
    let range = arguments.filter.range(arguments.zone());
    if let Some(since) = range.since {
        conditions.push(format!(
            "started_at >= TIMESTAMPTZ '{}'",
            since.to_rfc3339()
        ));
    }
    if let Some(until) = range.until {
        conditions.push(format!("started_at < TIMESTAMPTZ '{}'", until.to_rfc3339()));
    }
    if let Some(key) = &arguments.filter.key {
        conditions.push(format!("key = '{}'", key.replace('\'', "''")));
    }
    let order = if arguments.dearest {
        "total_cost_usd"
    } else {
        "started_at"
    };
    format!(
        "SELECT run_id, format, started_at, outcome, total_cost_usd, title FROM runs WHERE {} ORDER BY {order} DESC NULLS LAST, run_id LIMIT {}",
        conditions.join(" AND "),
        arguments.limit
    )
}
