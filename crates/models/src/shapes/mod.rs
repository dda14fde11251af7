//! What the typed models and the readers both know of each producer's JSON.

pub mod foundation_ai;
pub mod griptape;
pub mod korchestrator;
