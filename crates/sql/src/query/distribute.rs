//! Running a query on workers where that can be done, and else here.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result as EngineResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt};
use runlake_store::schema::Table;
use runlake_store::{Result, View};

use crate::error::{OrError, from_engine};

/// A way to run parts of a query elsewhere.
#[async_trait]
pub trait Distributor: std::fmt::Debug + Send + Sync {
    fn distribute(&self, builder: SessionStateBuilder, view: &View) -> Result<SessionStateBuilder>;

    /// The same without the workers that are lost, if any is. Fails if none is left, or one refuses to work.
    async fn without_lost(&self, view: &View) -> Result<Option<Arc<dyn Distributor>>>;
}

/// Workers read only the store's tables, and run no part of a plan twice.
fn is_distributable(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::TableScan(scan) if Table::named(scan.table_name.table()).is_some() => {
                TreeNodeRecursion::Continue
            }
            LogicalPlan::TableScan(_) | LogicalPlan::RecursiveQuery(_) => TreeNodeRecursion::Stop,
            // Without a key to divide its sides by, each worker would join only its own share of both.
            LogicalPlan::Join(join) if join.on.is_empty() => TreeNodeRecursion::Stop,
            // It becomes such a join.
            LogicalPlan::Subquery(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    });
    Ok(walk.or_error()? != TreeNodeRecursion::Stop)
}

/// `None` if the workers cannot run it. Until its first row has gone out, a query can be started again.
pub(super) async fn execute(
    state: &SessionState,
    plan: &LogicalPlan,
    workers: Arc<dyn Distributor>,
    view: &View,
) -> Result<Option<SendableRecordBatchStream>> {
    let mut workers = is_distributable(&state.optimize(plan).or_error()?)?.then_some(workers);
    while let Some(current) = workers {
        let distributed = current
            .distribute(SessionStateBuilder::new_from_existing(state.clone()), view)?
            .build();
        match with_first_row(DataFrame::new(distributed, plan.clone())).await {
            Ok(batches) => return Ok(Some(batches)),
            Err(error) => {
                tracing::warn!(kind = ?from_engine(error).kind(), "the query failed on the workers")
            }
        }
        workers = current.without_lost(view).await?;
    }
    Ok(None)
}

async fn with_first_row(query: DataFrame) -> EngineResult<SendableRecordBatchStream> {
    let batches = query.execute_stream().await?;
    let schema = batches.schema();
    let mut batches = batches
        .try_skip_while(|batch| std::future::ready(Ok(batch.num_rows() == 0)))
        .fuse();
    let first = batches.try_next().await?;
    Ok(Box::pin(RecordBatchStreamAdapter::new(
        schema,
        futures::stream::iter(first.map(Ok)).chain(batches),
    )))
}
