//! The limits that the Python models set on their fields.

use std::ops::RangeBounds;

use super::{AgentState, ExecutionPlan, Message, ModelCard, RunResult};
use crate::envelope::{EnvelopeError, Versioned};
use crate::shapes::korchestrator::{
    AGENT_STATE, EXECUTION_PLAN, MODEL_CARD, RUN_RESULT, SCHEMA_VERSION,
};

type Checked = Result<(), EnvelopeError>;

fn require(holds: bool, field: &str, problem: &str) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(EnvelopeError::invalid(field, problem))
    }
}

fn within<T: PartialOrd>(
    value: T,
    range: impl RangeBounds<T> + std::fmt::Debug,
    field: &str,
) -> Checked {
    if range.contains(&value) {
        Ok(())
    } else {
        Err(EnvelopeError::invalid(
            field,
            format!("must be in the range {range:?}"),
        ))
    }
}

fn objective(text: &str, field: &str) -> Checked {
    require(
        text.chars().count() >= 10,
        field,
        "must have at least 10 characters",
    )
}

fn messages(messages: &[Message], field: &str) -> Checked {
    let negative = messages
        .iter()
        .position(|message| message.superstep.saturated() < 0);
    negative.map_or(Ok(()), |index| {
        Err(EnvelopeError::invalid(
            format!("{field}[{index}].superstep"),
            "must not be negative",
        ))
    })
}

fn state(state: &AgentState, at: &str) -> Checked {
    objective(&state.objective, &format!("{at}objective"))?;
    within(state.superstep.saturated(), 0.., &format!("{at}superstep"))?;
    within(state.trust_score, 0.0..=1.0, &format!("{at}trust_score"))?;
    messages(&state.messages, &format!("{at}messages"))?;
    state
        .inbox
        .iter()
        .try_for_each(|(agent, inbox)| messages(inbox, &format!("{at}inbox.{agent}")))
}

fn result(result: &RunResult) -> Checked {
    within(result.supersteps.saturated(), 0.., "supersteps")?;
    within(result.trust_score, 0.0..=1.0, "trust_score")?;
    messages(&result.messages, "messages")?;
    state(&result.state, "state.")
}

fn plan(plan: &ExecutionPlan) -> Checked {
    objective(&plan.objective, "objective")?;
    within(plan.max_supersteps, 1..=100, "max_supersteps")?;
    require(!plan.agents.is_empty(), "agents", "must not be empty")?;
    plan.agents.iter().enumerate().try_for_each(|(index, agent)| {
        let field = |name| format!("agents[{index}].{name}");
        let plain = agent.id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
        let valid = plain && (1..=64).contains(&agent.id.len()) && !agent.id.starts_with(['_', '-']);
        require(
            valid,
            &field("id"),
            "must be up to 64 lower-case letters, digits, `_` and `-`, starting with a letter or digit",
        )?;
        require(!agent.persona.role.is_empty(), &field("persona.role"), "must not be empty")?;
        within(agent.max_react_steps, 0..=10, &field("max_react_steps"))?;
        within(agent.hitl_threshold.unwrap_or(0.0), 0.0..=1.0, &field("hitl_threshold"))?;
        require(
            agent.timeout_seconds > 0.0 && agent.timeout_seconds.is_finite(),
            &field("timeout_seconds"),
            "must be above 0",
        )
    })
}

fn card(card: &ModelCard) -> Checked {
    within(card.context_window.saturated(), 1.., "context_window")?;
    within(
        card.cost_per_1k_input_usd,
        0.0..f64::INFINITY,
        "cost_per_1k_input_usd",
    )?;
    within(
        card.cost_per_1k_output_usd,
        0.0..f64::INFINITY,
        "cost_per_1k_output_usd",
    )?;
    within(card.latency_p50_ms.saturated(), 0.., "latency_p50_ms")?;
    within(card.quality_score, 0.0..=1.0, "quality_score")
}

macro_rules! versioned {
    ($($model:ty: $name:expr, $rules:expr;)*) => {$(
        impl Versioned for $model {
            const TYPE: &'static str = $name;
            const VERSION: u32 = SCHEMA_VERSION;
            const EXACT_SHAPE: bool = true;

            fn validate(&self) -> Checked {
                $rules(self)
            }
        }
    )*};
}

versioned! {
    AgentState: AGENT_STATE, |model| state(model, "");
    RunResult: RUN_RESULT, result;
    ExecutionPlan: EXECUTION_PLAN, plan;
    ModelCard: MODEL_CARD, card;
}
