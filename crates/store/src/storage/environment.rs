//! The environment variables that say how a bucket is reached.

/// Set to `1` to let a client ask the machine's metadata service for credentials.
pub(super) const INSTANCE_CREDENTIALS: &str = "RUNLAKE_S3_INSTANCE_CREDENTIALS";

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| value == "1" || value == "true")
}
