//! An `UNNEST` in `FROM` whose lists come from the columns of another table, which DataFusion cannot run.
//!
//! Joined to that table, it becomes a step over the table's rows. Anywhere else, as in `EXISTS`, it is made for each
//! distinct value of the columns and filtered by them, which is a correlation that DataFusion turns into a join.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullHandling, Result, UnnestOptions};
use datafusion::logical_expr::expr_rewriter::strip_outer_reference;
use datafusion::logical_expr::utils::{conjunction, find_out_reference_exprs, split_conjunction};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, lit};

pub(super) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Join(join) => rewrite_join(join),
        other => rewrite_subqueries(other),
    })?;
    Ok(rewritten.data)
}

/// The lists of `plan`, one for each of its columns, if it is an `UNNEST` of columns of `rows` and no more.
fn lists_of<'a>(plan: &'a LogicalPlan, rows: &LogicalPlan) -> Option<&'a [Expr]> {
    let is_column = |expr: &Expr| matches!(expr.clone().unalias_nested().data, Expr::Column(_));
    match plan {
        LogicalPlan::SubqueryAlias(named) => lists_of(&named.input, rows),
        LogicalPlan::Subquery(lateral) => lists_of(&lateral.subquery, rows),
        LogicalPlan::Projection(renamed)
            if renamed.expr.len() == renamed.input.schema().fields().len()
                && renamed.expr.iter().all(is_column)
                && keeps_order(&renamed.expr, &renamed.input) =>
        {
            lists_of(&renamed.input, rows)
        }
        LogicalPlan::Unnest(unnest) => {
            let LogicalPlan::Projection(lists) = &*unnest.input else {
                return None;
            };
            let outer = outer_columns(&lists.expr);
            let is_plain = matches!(*lists.input, LogicalPlan::EmptyRelation(_))
                && unnest.list_type_columns.len() == lists.expr.len();
            let is_of_rows = outer.iter().all(|column| rows.schema().has_column(column));
            (is_plain && is_of_rows && !outer.is_empty()).then_some(&lists.expr[..])
        }
        _ => None,
    }
}

fn keeps_order(columns: &[Expr], input: &LogicalPlan) -> bool {
    columns.iter().enumerate().all(|(place, expr)| {
        let mut columns = expr.column_refs().into_iter();
        columns.all(|column| input.schema().maybe_index_of_column(column) == Some(place))
    })
}

fn outer_columns(exprs: &[Expr]) -> Vec<Column> {
    let mut columns = Vec::new();
    for expr in exprs.iter().flat_map(find_out_reference_exprs) {
        if let Expr::OuterReferenceColumn(_, column) = expr
            && !columns.contains(&column)
        {
            columns.push(column);
        }
    }
    columns
}

/// Each of `rows` once for each item of its `lists`. The items are further columns, named as those of `unnest`.
fn spread(
    rows: LogicalPlan,
    lists: Vec<Expr>,
    unnest: &LogicalPlan,
    without_items: NullHandling,
) -> Result<LogicalPlanBuilder> {
    let own = rows.schema().columns().into_iter().map(Expr::Column);
    let items: Vec<Column> = (0..lists.len())
        .map(|place| Column::from_name(format!("__items_{place}")))
        .collect();
    let lists = lists.into_iter().zip(&items);
    let lists = lists.map(|(list, column)| list.unalias().alias(&column.name));
    let named = items.iter().zip(unnest.schema().columns());
    let named = named.map(|(item, wanted)| {
        Expr::Column(item.clone()).alias_qualified(wanted.relation, wanted.name)
    });
    let options = UnnestOptions::new().with_null_handling(without_items);
    LogicalPlanBuilder::from(rows)
        .project(own.clone().chain(lists))?
        .unnest_columns_with_options(items.clone(), options)?
        .project(own.chain(named))
}

fn rewrite_join(mut join: Join) -> Result<Transformed<LogicalPlan>> {
    let is_always = join.filter.as_ref().is_none_or(|on| *on == lit(true));
    let without_items = match join.join_type {
        JoinType::Inner => Some(NullHandling::Drop),
        JoinType::Left if is_always => Some(NullHandling::PreserveAndExpandEmpty),
        _ => None,
    };
    if let Some(without_items) = without_items.filter(|_| join.on.is_empty())
        && let Some(lists) = lists_of(&join.right, &join.left)
    {
        let lists = lists.iter().cloned().map(strip_outer_reference).collect();
        let rows = spread((*join.left).clone(), lists, &join.right, without_items)?;
        let rows = match join.filter {
            Some(on) => rows.filter(on)?,
            None => rows,
        };
        return Ok(Transformed::yes(rows.build()?));
    }
    let right = correlate(Arc::unwrap_or_clone(join.right), &join.left)?;
    join.right = Arc::new(right.data);
    Ok(Transformed::new_transformed(
        LogicalPlan::Join(join),
        right.transformed,
    ))
}

fn rewrite_subqueries(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let [input] = plan.inputs()[..] else {
        return Ok(Transformed::no(plan));
    };
    let mut rows = input.clone();
    // A condition beside the subquery may be what keeps it from JSON that is no array.
    if let LogicalPlan::Filter(filter) = &plan {
        let is_subquery = |expr: &Expr| {
            Ok(matches!(
                expr,
                Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)
            ))
        };
        let guards = split_conjunction(&filter.predicate)
            .into_iter()
            .filter(|part| !part.contains_outer() && !part.exists(is_subquery).unwrap_or(true));
        if let Some(guard) = conjunction(guards.cloned()) {
            rows = LogicalPlanBuilder::from(rows).filter(guard)?.build()?;
        }
    }
    plan.map_subqueries(|subquery| correlate(subquery, &rows))
}

/// Rewrites each `UNNEST` of columns of `rows` within `plan`, if that is a subquery.
fn correlate(plan: LogicalPlan, rows: &LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::SubqueryAlias(_) => plan.map_children(|named| correlate(named, rows)),
        LogicalPlan::Subquery(_) => plan.map_children(|query| {
            query.transform_down(|step| match lists_of(&step, rows) {
                Some(lists) => by_distinct_values(&step, lists, rows).map(Transformed::yes),
                None => Ok(Transformed::no(step)),
            })
        }),
        other => Ok(Transformed::no(other)),
    }
}

fn copy_at(place: usize) -> Column {
    Column::from_name(format!("__outer_{place}"))
}

fn by_distinct_values(
    unnest: &LogicalPlan,
    lists: &[Expr],
    rows: &LogicalPlan,
) -> Result<LogicalPlan> {
    let outer = outer_columns(lists);
    let copy = |column: &Column| {
        let place = outer.iter().position(|other| other == column);
        copy_at(place.unwrap_or_default())
    };
    let mut copies = Vec::new();
    let mut is_own = Vec::new();
    for column in &outer {
        let field = rows.schema().qualified_field_from_column(column)?.1.clone();
        copies.push(Expr::Column(column.clone()).alias(copy(column).name));
        let original = Expr::OuterReferenceColumn(field, column.clone());
        is_own.push(Expr::Column(copy(column)).eq(original));
    }
    let of_copies = |list: &Expr| {
        let list = list.clone().transform(|expr| match expr {
            Expr::OuterReferenceColumn(_, column) => {
                Ok(Transformed::yes(Expr::Column(copy(&column))))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(list.data)
    };
    let lists = lists.iter().map(of_copies).collect::<Result<_>>()?;
    let values = LogicalPlanBuilder::from(rows.clone())
        .project(copies)?
        .distinct()?
        .build()?;
    spread(values, lists, unnest, NullHandling::Drop)?
        .filter(conjunction(is_own).unwrap_or(lit(true)))?
        .project(unnest.schema().columns())?
        .build()
}
