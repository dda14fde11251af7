//! How many rows a batch may have. DataFusion counts rows, and a few batches must fit in its memory at once.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use runlake_store::View;

/// The columns whose values have no bound.
const LONG: [&str; 6] = ["body", "raw", "content", "arguments", "command", "result"];
/// The part of the memory limit that one batch may take.
const SHARE: usize = 256;
const MOST_ROWS: usize = 8192;

/// For rows of up to a KiB.
pub(super) fn usual_rows(memory_limit: usize) -> usize {
    (memory_limit / SHARE / 1024).clamp(256, MOST_ROWS)
}

/// Fewer than the usual, if `plan` reads long texts and the store has many.
pub(super) fn rows(plan: &LogicalPlan, view: &View, memory_limit: usize) -> usize {
    let bytes = (memory_limit / SHARE) as u64;
    let large = view
        .state
        .files
        .iter()
        .filter(|file| file.text_bytes > bytes);
    let rows = large
        .map(|file| (bytes.saturating_mul(file.rows) / file.text_bytes) as usize)
        .min();
    let usual = usual_rows(memory_limit);
    match rows {
        Some(rows) if reads_long_texts(plan) => rows.clamp(32, usual),
        _ => usual,
    }
}

fn reads_long_texts(plan: &LogicalPlan) -> bool {
    let is_long =
        |expr: &Expr| Ok(matches!(expr, Expr::Column(column) if LONG.contains(&column.name())));
    let outcome = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            Ok(if expr.exists(is_long)? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })
    });
    matches!(outcome, Ok(TreeNodeRecursion::Stop))
}
