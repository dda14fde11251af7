//! Sending a plan's [`AssembleExec`] to a worker.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use runlake_store::Error;
use runlake_store::sealed::Files;
use runlake_store::texts::{Assembler, ContentFetcher};
use serde::{Deserialize, Serialize};

use crate::error::to_engine;
use crate::query::AssembleExec;

#[derive(Debug)]
pub(super) struct Codec(pub(super) Arc<Files>);

#[derive(Serialize, Deserialize)]
struct Sent {
    columns: usize,
    /// For `messages`, the files that their contents are in.
    documents: Option<Vec<(String, u64)>>,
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
            documents: match &step.assembler {
                Assembler::Documents => None,
                Assembler::Messages(contents) => Some(contents.documents().to_vec()),
            },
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
        let (Ok(Sent { columns, documents }), [input]) = (serde_json::from_slice(bytes), inputs)
        else {
            return internal_err!("the plan has a step that is not runlake's");
        };
        let assembler = match documents {
            Some(documents) => {
                Assembler::Messages(ContentFetcher::new(self.0.clone(), documents.into()))
            }
            None => Assembler::Documents,
        };
        AssembleExec::plan(input.clone(), assembler, columns)
    }
}
