//! Sending a plan's [`AssembleExec`] to a worker.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use runlake_store::Error;
use runlake_store::sealed::Files;
use runlake_store::texts::{Assembler, Documents, Fetcher, Layout};
use serde::{Deserialize, Serialize};

use crate::error::to_engine;
use crate::query::AssembleExec;

#[derive(Debug)]
pub(super) struct Codec(pub(super) Arc<Files>);

#[derive(Serialize, Deserialize)]
struct Sent {
    columns: usize,
    layout: Layout,
    /// For a table that quotes `documents`, where those lie.
    documents: Option<Documents>,
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(step) = node.downcast_ref::<AssembleExec>() else {
            return internal_err!("{} is not runlake's", node.name());
        };
        let sent = Sent {
            columns: node.schema().fields().len(),
            layout: step.assembler.layout,
            documents: step
                .assembler
                .fetcher
                .as_ref()
                .map(|fetcher| fetcher.documents().clone()),
        };
        serde_json::to_writer(bytes, &sent).map_err(|error| to_engine(Error::internal(error)))
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (
            Ok(Sent {
                columns,
                layout,
                documents,
            }),
            [input],
        ) = (serde_json::from_slice(bytes), inputs)
        else {
            return internal_err!("the plan has a step that is not runlake's");
        };
        let fetcher = documents.map(|documents| Fetcher::new(self.0.clone(), documents));
        AssembleExec::plan(input.clone(), Assembler { layout, fetcher }, columns)
    }
}
