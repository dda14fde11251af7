//! Stopping a query that is busy.
//!
//! DataFusion gives way only where it reads or exchanges batches. A join can make rows for minutes from what it has in
//! memory, or try pairs for as long without making any. So a plan gets a check of a token after each operator that
//! multiplies rows, and inside the condition of each join.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_plan::expressions::lit;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::StreamExt;
use runlake_store::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use crate::error::to_engine;

/// `plan`, which has been optimised, so that it fails soon after `stop` is cancelled.
pub(super) fn interruptible(
    plan: Arc<dyn ExecutionPlan>,
    stop: &CancellationToken,
) -> Result<Arc<dyn ExecutionPlan>> {
    let add_checks = |node: Arc<dyn ExecutionPlan>| {
        if node.children().len() < 2 && !node.is::<UnnestExec>() {
            return Ok(Transformed::no(node));
        }
        Ok(Transformed::yes(Arc::new(InterruptExec {
            input: with_checked_condition(node, stop)?,
            stop: stop.clone(),
        }) as _))
    };
    plan.transform_up(add_checks).data()
}

fn with_checked_condition(
    node: Arc<dyn ExecutionPlan>,
    stop: &CancellationToken,
) -> Result<Arc<dyn ExecutionPlan>> {
    let checked = |filter: &JoinFilter| {
        let condition = CheckedCondition {
            condition: filter.expression().clone(),
            stop: stop.clone(),
        };
        let columns = filter.column_indices().to_vec();
        Some(JoinFilter::new(
            Arc::new(condition),
            columns,
            filter.schema().clone(),
        ))
    };
    if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
        && let Some(filter) = join.filter()
    {
        let builder = NestedLoopJoinExecBuilder::from(join).with_filter(checked(filter));
        return Ok(Arc::new(builder.build()?));
    }
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        // A semi or anti join tries every pair with equal keys, and makes no rows of them.
        let makes_pairs = matches!(
            join.join_type(),
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
        );
        let always = JoinFilter::new(lit(true), Vec::new(), Arc::new(Schema::empty()));
        if let Some(filter) = join.filter().or((!makes_pairs).then_some(&always)) {
            return join.builder().with_filter(checked(filter)).build_exec();
        }
    }
    Ok(node)
}

pub(super) fn check(stop: &CancellationToken) -> Result<()> {
    if stop.is_cancelled() {
        return Err(to_engine(Error::new(ErrorKind::Cancelled, "cancelled")));
    }
    Ok(())
}

/// Passes on the batches of its input, until `stop` is cancelled.
#[derive(Debug)]
struct InterruptExec {
    input: Arc<dyn ExecutionPlan>,
    stop: CancellationToken,
}

impl DisplayAs for InterruptExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InterruptExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = &children[..] else {
            return internal_err!("{} has one input", self.name());
        };
        Ok(Arc::new(Self {
            input: input.clone(),
            stop: self.stop.clone(),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let stop = self.stop.clone();
        let batches = self.input.execute(partition, context)?;
        let checked = batches.map(move |batch| check(&stop).and(batch));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            checked,
        )))
    }
}

/// A join's condition, which fails once `stop` is cancelled.
#[derive(Debug)]
struct CheckedCondition {
    condition: Arc<dyn PhysicalExpr>,
    stop: CancellationToken,
}

impl PartialEq for CheckedCondition {
    fn eq(&self, other: &Self) -> bool {
        self.condition.eq(&other.condition)
    }
}

impl Eq for CheckedCondition {}

impl Hash for CheckedCondition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}

impl fmt::Display for CheckedCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt(f)
    }
}

impl PhysicalExpr for CheckedCondition {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        check(&self.stop)?;
        self.condition.evaluate(batch)
    }

    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.condition.return_field(schema)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.condition]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        let [condition] = &children[..] else {
            return internal_err!("a checked condition has one child");
        };
        Ok(Arc::new(Self {
            condition: condition.clone(),
            stop: self.stop.clone(),
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt_sql(f)
    }
}
