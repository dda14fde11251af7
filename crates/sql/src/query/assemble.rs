//! The step of a plan that puts back the [texts](runlake_store::texts) which the store keeps once.

use std::collections::VecDeque;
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
use runlake_store::texts::Assembler;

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
        self.assembler
            .layout
            .ingredients(self.schema().field(column).name())
            .is_empty()
    }
}

impl DisplayAs for AssembleExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.assembler.layout.table.name())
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
        let assembly = Assembly {
            assembler: self.assembler.clone(),
            names: self.names(),
            slices: VecDeque::new(),
        };
        let start = (self.input.execute(partition, context)?, assembly);
        let batches = futures::stream::try_unfold(start, |(mut input, mut assembly)| async {
            loop {
                if let Some(slice) = assembly.slices.pop_front() {
                    let (whole, assembly) = assembly.assemble(slice).await.map_err(to_engine)?;
                    return Ok(Some((whole, (input, assembly))));
                }
                let Some(stored) = input.try_next().await? else {
                    return Ok(None);
                };
                let slices = assembly.assembler.slices(stored, &assembly.names);
                assembly.slices = slices.map_err(to_engine)?.into();
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

/// The work of one partition.
struct Assembly {
    assembler: Assembler,
    names: Vec<String>,
    /// What is left of the last stored batch.
    slices: VecDeque<RecordBatch>,
}

impl Assembly {
    /// It may read files, so it runs on a thread that can block, and hands itself back from there.
    async fn assemble(mut self, stored: RecordBatch) -> runlake_store::Result<(RecordBatch, Self)> {
        tokio::task::spawn_blocking(move || {
            Ok((self.assembler.assemble(&stored, &self.names)?, self))
        })
        .await?
    }
}
