//! The step of a plan that puts back the [`texts`] which the store keeps once.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr,
    PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;
use runlake_store::texts::{self, Assembler};

use crate::error::to_engine;

/// Its input has its own columns as they are stored, followed by their ingredients.
#[derive(Debug)]
pub(crate) struct AssembleExec {
    input: Arc<dyn ExecutionPlan>,
    pub(crate) assembler: Assembler,
    properties: Arc<PlanProperties>,
}

impl AssembleExec {
    /// Gives the first `columns` of `input`.
    pub(crate) fn plan(
        input: Arc<dyn ExecutionPlan>,
        assembler: Assembler,
        columns: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = Arc::new(input.schema().project(&Vec::from_iter(0..columns))?);
        let below = input.properties();
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(below.partitioning.partition_count()),
            below.emission_type,
            below.boundedness,
        );
        Ok(Arc::new(Self {
            input,
            assembler,
            properties: properties.into(),
        }))
    }

    fn names(&self) -> Vec<String> {
        self.schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect()
    }

    fn is_as_stored(&self, column: usize) -> bool {
        texts::ingredients(self.assembler.table(), self.schema().field(column).name()).is_empty()
    }
}

impl DisplayAs for AssembleExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.assembler.table().name())
    }
}

impl ExecutionPlan for AssembleExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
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
        Self::plan(
            input.clone(),
            self.assembler.clone(),
            self.schema().fields().len(),
        )
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if let [input] = inputs {
            statistics.num_rows = input.num_rows;
            statistics.total_byte_size = input.total_byte_size.to_inexact();
        }
        Ok(statistics.into())
    }

    /// Filters on the other columns go to the scan, so that only the rows that pass are assembled.
    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let as_stored =
            (0..self.schema().fields().len()).filter(|column| self.is_as_stored(*column));
        let pushed = ChildFilterDescription::from_child_with_allowed_indices(
            &filters,
            as_stored.collect(),
            &self.input,
        )?;
        Ok(FilterDescription::new().with_child(pushed))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context)?;
        let start = (input, self.assembler.clone(), self.names());
        let batches = futures::stream::try_unfold(start, |(mut input, assembler, names)| async {
            let Some(stored) = input.try_next().await? else {
                return Ok(None);
            };
            let (whole, assembler, names) = assemble(stored, assembler, names)
                .await
                .map_err(to_engine)?;
            Ok(Some((whole, (input, assembler, names))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

/// It may read files, so it runs on a thread that can block, and hands back what it took there.
async fn assemble(
    stored: RecordBatch,
    mut assembler: Assembler,
    names: Vec<String>,
) -> runlake_store::Result<(RecordBatch, Assembler, Vec<String>)> {
    tokio::task::spawn_blocking(move || {
        Ok((assembler.assemble(&stored, &names)?, assembler, names))
    })
    .await?
}
