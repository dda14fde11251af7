//! The files in `queries`, which the command can run by name, and which are views in SQL.

macro_rules! queries {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../queries/", $path, ".sql")))),*]
    };
}

pub(crate) const VIEWS: &[(&str, &str)] = &queries![
    "cache_hit_rate",
    "cost_by_project",
    "dearest_runs",
    "error_rate_by_model",
    "failed_runs",
    "failing_commands",
    "latency_by_model",
    "most_edited_files",
    "result_sizes",
    "run_timeline",
    "slow_tools",
    "stop_reasons",
    "text_search",
    "tokens_by_day_and_model",
    "tool_loops",
    "unpriced_calls"
];
/// These need a file of the user's.
const WITH_TABLE: &[(&str, &str)] = &queries!["with_table/reconcile_bill"];

fn stem(path: &str) -> &str {
    path.rsplit('/')
        .next()
        .unwrap_or(path)
        .trim_end_matches(".sql")
}

/// The query that `name` stands for: `failed_runs`, or `queries/failed_runs.sql`.
pub(crate) fn named(name: &str) -> Option<&'static str> {
    let name = name.trim_start_matches("queries/").trim_end_matches(".sql");
    VIEWS
        .iter()
        .chain(WITH_TABLE)
        .find(|(path, _)| *path == name || stem(path) == name)
        .map(|(_, query)| *query)
}

pub(crate) fn names() -> Vec<&'static str> {
    VIEWS
        .iter()
        .chain(WITH_TABLE)
        .map(|(path, _)| stem(path))
        .collect()
}
