//! The names in korchestrator's envelopes.

pub const AGENT_STATE: &str = "AgentState";
pub const EXECUTION_PLAN: &str = "ExecutionPlan";
pub const MODEL_CARD: &str = "ModelCard";
pub const RUN_RESULT: &str = "RunResult";
/// The version of all four types.
pub const SCHEMA_VERSION: u32 = 1;
