//! korchestrator's four envelope types, for [`to_json`](crate::envelope::to_json) and
//! [`from_json`](crate::envelope::from_json). Each `new` takes the required fields and sets the
//! rest as the Python library does.
//!
//! ```
//! use runlake_models::envelope::{from_json, to_json};
//! use runlake_models::korchestrator::{AgentState, Timestamp};
//!
//! let mut state = AgentState::new("run-1", "Check the tide tables", "2026-07-20T08:00:00Z".parse::<Timestamp>()?);
//! state.context.insert("tolerance".into(), 1e-7.into());
//! let text = to_json(&state)?;
//! assert!(text.starts_with(r#"{"data":{"context":{"tolerance":1e-07},"halted":false,"#));
//! assert_eq!(from_json::<AgentState>(&text)?, state);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod rules;
mod timestamp;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
pub use timestamp::Timestamp;

use crate::envelope::{Integer, Map};

/// Declares a model: its required fields, then those with defaults. Any other field is refused.
macro_rules! model {
    ($(#[$about:meta])* $name:ident {
        $($(#[$doc:meta])* $field:ident: $type:ty,)*
    } defaults {
        $($(#[$default_doc:meta])* $optional:ident: $optional_type:ty = $default:expr,)*
    }) => {
        $(#[$about])*
        #[derive(Debug, Clone, PartialEq, Serialize)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
            $($(#[$default_doc])* pub $optional: $optional_type,)*
        }

        impl $name {
            /// The required fields, with defaults for the rest.
            #[allow(clippy::too_many_arguments)]
            pub fn new($($field: impl Into<$type>),*) -> Self {
                Self { $($field: $field.into(),)* $($optional: $default,)* }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(Deserialize)]
                #[serde(deny_unknown_fields)]
                struct Fields {
                    $($field: $type,)*
                    $(#[serde(default, deserialize_with = "present")] $optional: Option<$optional_type>,)*
                }
                let fields = Fields::deserialize(deserializer)?;
                Ok(Self { $($field: fields.$field,)* $($optional: fields.$optional.unwrap_or_else(|| $default),)* })
            }
        }
    };
}

/// Tells a field that is null from one that is left out.
fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Declares a set of names, written in snake case.
macro_rules! names {
    ($($(#[$about:meta])* $name:ident { $($variant:ident),* })*) => {$(
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(missing_docs)]
        pub enum $name { $($variant),* }
    )*};
}

names! {
    /// Where a run stands.
    RunStatus { Started, Running, GovernancePaused, Completed, Failed, Cancelled, TimedOut }
    /// Who speaks.
    MessageRole { System, User, Assistant, Tool }
    /// What a message is to its run.
    MessageKind { Thought, Tool, Answer, Handoff }
    /// What a message does.
    Performative { Inform, Request, Propose, Accept, Reject, Query, Failure }
    /// How hard a plan's objective is.
    Difficulty { Trivial, Moderate, Complex }
}

model! {
    /// A message between agents.
    Message {
        /// Unique within its run.
        id: String,
        /// The agent that wrote it.
        sender: String,
        /// Its text.
        content: String,
        /// The step in which it was written.
        superstep: Integer,
        /// When it was written.
        valid_time: Timestamp,
    } defaults {
        /// Who speaks.
        role: MessageRole = MessageRole::Assistant,
        /// What it is to its run.
        kind: MessageKind = MessageKind::Thought,
        /// What it does.
        performative: Performative = Performative::Inform,
        /// The agent that it is for; none for all.
        recipient: Option<String> = None,
        /// Anything else.
        metadata: Map = Map::new(),
    }
}

model! {
    /// A checkpoint of a run.
    AgentState {
        /// The run.
        run_id: String,
        /// What the run is to do, in 10 characters or more.
        objective: String,
        /// When the checkpoint was taken.
        transaction_time: Timestamp,
    } defaults {
        /// Whose run it is.
        tenant_id: String = "default".into(),
        /// Where the run stands.
        status: RunStatus = RunStatus::Started,
        /// The steps done.
        superstep: Integer = 0.into(),
        /// From 0 to 1.
        trust_score: f64 = 1.0,
        /// Whether the run has stopped.
        halted: bool = false,
        /// The agents that have.
        halted_agents: Vec<String> = Vec::new(),
        /// All messages so far.
        messages: Vec<Message> = Vec::new(),
        /// The messages waiting for each agent.
        inbox: BTreeMap<String, Vec<Message>> = BTreeMap::new(),
        /// What the agents share.
        context: Map = Map::new(),
        /// The version of the data, which is kept as it is read.
        schema_version: Integer = 1.into(),
    }
}

model! {
    /// How a run ended or paused.
    RunResult {
        /// The run.
        run_id: String,
        /// Where the run stands.
        status: RunStatus,
        /// The answer, which may be empty.
        final_answer: String,
        /// The steps done.
        supersteps: Integer,
        /// From 0 to 1.
        trust_score: f64,
        /// When the run began.
        started_at: Timestamp,
        /// Its last state.
        state: AgentState,
    } defaults {
        /// When it ended or paused.
        completed_at: Option<Timestamp> = None,
        /// What stopped it, as a code.
        error_code: Option<String> = None,
        /// What stopped it, in words.
        error: Option<String> = None,
        /// All its messages.
        messages: Vec<Message> = Vec::new(),
        /// The version of the data, which is kept as it is read.
        schema_version: Integer = 1.into(),
    }
}

model! {
    /// Who an agent is told that it is.
    AgentPersona {
        /// Its role; not empty.
        role: String,
    } defaults {
        /// Its goal.
        goal: String = String::new(),
        /// Its background.
        backstory: String = String::new(),
    }
}

model! {
    /// One agent of a plan.
    AgentConfig {
        /// Up to 64 lower-case letters, digits, `_` and `-`.
        id: String,
        /// Who it is.
        persona: AgentPersona,
    } defaults {
        /// Its model, if not left to routing.
        model: Option<String> = None,
        /// The tools that it may call.
        tools: Vec<String> = Vec::new(),
        /// From 0 to 10.
        max_react_steps: u32 = 3,
        /// The trust, from 0 to 1, under which a person is asked.
        hitl_threshold: Option<f64> = None,
        /// Above 0.
        timeout_seconds: f64 = 120.0,
    }
}

model! {
    /// One task of a plan.
    TaskDecomposition {
        /// Its id.
        task_id: String,
        /// What is to be done.
        description: String,
        /// The agent that does it.
        assigned_agent: String,
    } defaults {
        /// The tasks that come first.
        depends_on: Vec<String> = Vec::new(),
        /// What it should yield.
        expected_output: String = String::new(),
    }
}

model! {
    /// The agents and tasks for an objective.
    ExecutionPlan {
        /// What is to be done, in 10 characters or more.
        objective: String,
        /// The kind of request.
        intent: String,
        /// How hard it is.
        difficulty: Difficulty,
        /// One or more.
        agents: Vec<AgentConfig>,
    } defaults {
        /// Pairs of agent ids.
        edges: Vec<(String, String)> = Vec::new(),
        /// The tasks.
        tasks: Vec<TaskDecomposition> = Vec::new(),
        /// From 1 to 100.
        max_supersteps: u32 = 10,
        /// Why this plan.
        rationale: String = String::new(),
        /// The version of the data, which is kept as it is read.
        schema_version: Integer = 1.into(),
    }
}

model! {
    /// What routing knows of a model.
    ModelCard {
        /// The model.
        name: String,
        /// Who serves it.
        provider: String,
        /// What it is good for.
        description: String,
        /// In tokens; above 0.
        context_window: Integer,
        /// Dollars for 1,000 input tokens.
        cost_per_1k_input_usd: f64,
        /// Dollars for 1,000 output tokens.
        cost_per_1k_output_usd: f64,
        /// Its median latency.
        latency_p50_ms: Integer,
        /// From 0 to 1.
        quality_score: f64,
    } defaults {
        /// What it can do.
        capabilities: Vec<String> = Vec::new(),
        /// The models to try after it.
        fallbacks: Vec<String> = Vec::new(),
    }
}
