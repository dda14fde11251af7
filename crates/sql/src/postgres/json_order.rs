//! Comparing and ordering JSON values as `jsonb` does.
//!
//! JSON is text to DataFusion. So a value is traced through the plan to the function that made it, and if that
//! gives JSON, the value is compared by a key in place of its text.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Case, Distinct, Expr, LogicalPlan, Operator, SortExpr};

use super::functions::named;
use super::unsupported;
use crate::error::to_engine;

/// The functions that give JSON, or a list of it.
const MAKERS: [&str; 6] = [
    "pg_json",
    "json_get_json",
    "pg_json_step",
    "pg_json_path",
    "pg_json_items",
    "pg_json_values",
];

pub(super) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|mut plan| {
        let inputs: Vec<LogicalPlan> = plan.inputs().into_iter().cloned().collect();
        let inputs: Vec<&LogicalPlan> = inputs.iter().collect();
        let is_sorted = match &mut plan {
            LogicalPlan::Sort(sort) => sort_by_keys(&mut sort.expr, &inputs)?,
            LogicalPlan::Distinct(Distinct::On(first)) if is_any_json(&first.on_expr, &inputs) => {
                return refusal("DISTINCT ON");
            }
            LogicalPlan::Distinct(Distinct::On(first)) => {
                sort_by_keys(first.sort_expr.as_deref_mut().unwrap_or_default(), &inputs)?
            }
            _ => false,
        };
        let names = NamePreserver::new(&plan);
        let mut plan = plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = expr.transform_up(|expr| compare_keys(expr, &inputs))?;
            Ok(expr.update_data(|expr| name.restore(expr)))
        })?;
        plan.transformed |= is_sorted;
        Ok(plan)
    })?;
    Ok(rewritten.data)
}

fn refusal<T>(what: &str) -> Result<T> {
    let message = format!("{what} of JSON, in place of the text that ->> gives,");
    Err(to_engine(unsupported(message)))
}

fn use_key(value: &mut Expr) -> Result<()> {
    *value = named("pg_json_key")?.call(vec![std::mem::take(value)]);
    Ok(())
}

fn sort_by_keys(order: &mut [SortExpr], inputs: &[&LogicalPlan]) -> Result<bool> {
    let mut is_changed = false;
    for sort in order.iter_mut().filter(|sort| is_json(&sort.expr, inputs)) {
        use_key(&mut sort.expr)?;
        is_changed = true;
    }
    Ok(is_changed)
}

fn compare_keys(mut expr: Expr, inputs: &[&LogicalPlan]) -> Result<Transformed<Expr>> {
    use Operator::*;
    let compared: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(pair) => match pair.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                vec![&mut pair.left, &mut pair.right]
            }
            StringConcat if is_json(&pair.left, inputs) || is_json(&pair.right, inputs) => {
                return refusal("||");
            }
            _ => Vec::new(),
        },
        Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
        Expr::InList(list) => list.list.iter_mut().chain([&mut *list.expr]).collect(),
        Expr::Case(Case {
            expr: Some(value),
            when_then_expr,
            ..
        }) => {
            let tests = when_then_expr.iter_mut().map(|(test, _)| &mut **test);
            tests.chain([&mut **value]).collect()
        }
        Expr::SetComparison(all) if is_json(&all.expr, inputs) => return refusal("ANY or ALL"),
        Expr::AggregateFunction(call) => {
            let name = call.func.name();
            if ["min", "max"].contains(&name) && is_any_json(&call.params.args, inputs) {
                return refusal(name);
            }
            let is_changed = sort_by_keys(&mut call.params.order_by, inputs)?;
            return Ok(Transformed::new_transformed(expr, is_changed));
        }
        Expr::WindowFunction(call) => {
            let name = call.fun.name();
            if ["min", "max"].contains(&name) && is_any_json(&call.params.args, inputs) {
                return refusal(name);
            }
            let is_changed = sort_by_keys(&mut call.params.order_by, inputs)?;
            return Ok(Transformed::new_transformed(expr, is_changed));
        }
        Expr::ScalarFunction(call)
            if ["greatest", "least"].contains(&call.name()) && is_any_json(&call.args, inputs) =>
        {
            return refusal(call.name());
        }
        _ => Vec::new(),
    };
    let has_json = compared.iter().any(|value| is_json(value, inputs));
    if has_json {
        compared.into_iter().try_for_each(use_key)?;
    }
    Ok(Transformed::new_transformed(expr, has_json))
}

fn is_any_json(values: &[Expr], inputs: &[&LogicalPlan]) -> bool {
    values.iter().any(|value| is_json(value, inputs))
}

/// Where one of several values is chosen, all have one type, so the first tells.
fn is_json(expr: &Expr, inputs: &[&LogicalPlan]) -> bool {
    let is_first = |values: &[Expr]| values.first().is_some_and(|first| is_json(first, inputs));
    let picks_a_row = |name: &str| {
        [
            "first_value",
            "last_value",
            "nth_value",
            "lag",
            "lead",
            "array_agg",
        ]
        .contains(&name)
    };
    match expr {
        Expr::Alias(named) => is_json(&named.expr, inputs),
        Expr::Column(column) => is_json_column(column, inputs),
        Expr::ScalarFunction(call)
            if ["coalesce", "nullif", "make_array", "array_element"].contains(&call.name()) =>
        {
            is_first(&call.args)
        }
        Expr::ScalarFunction(call) => MAKERS.contains(&call.name()),
        Expr::AggregateFunction(call) => {
            picks_a_row(call.func.name()) && is_first(&call.params.args)
        }
        Expr::WindowFunction(call) => picks_a_row(call.fun.name()) && is_first(&call.params.args),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result);
            let mut results = results.chain(&case.else_expr);
            let first = results.find(|result| result.as_literal().is_none());
            first.is_some_and(|first| is_json(first, inputs))
        }
        Expr::ScalarSubquery(inner) => is_json_at(&inner.subquery, 0),
        _ => false,
    }
}

fn is_json_column(column: &Column, inputs: &[&LogicalPlan]) -> bool {
    inputs.iter().any(|input| {
        let place = input.schema().maybe_index_of_column(column);
        place.is_some_and(|place| is_json_at(input, place))
    })
}

/// Whether the column of `plan` at `place` is JSON.
fn is_json_at(plan: &LogicalPlan, place: usize) -> bool {
    let inputs = plan.inputs();
    let width = inputs
        .first()
        .map_or(0, |input| input.schema().fields().len());
    let made_by = match plan {
        LogicalPlan::Projection(projection) => projection.expr.get(place),
        LogicalPlan::Distinct(Distinct::On(first)) => first.select_expr.get(place),
        LogicalPlan::Aggregate(groups) => {
            groups.group_expr.iter().chain(&groups.aggr_expr).nth(place)
        }
        LogicalPlan::Window(window) if place >= width => window.window_expr.get(place - width),
        LogicalPlan::Values(values) => values.values.first().and_then(|row| row.get(place)),
        LogicalPlan::Join(_) => {
            return is_json_column(&plan.schema().qualified_field(place).into(), &inputs);
        }
        // The other steps pass their columns on.
        _ => return place < width && is_json_at(inputs[0], place),
    };
    made_by.is_some_and(|expr| is_json(expr, &inputs))
}
