//! Functions that give rows, such as `jsonb_each`. In `FROM` each becomes an `UNNEST` of one list for each column.
//! [`super::lateral`] then gives it the rows that its arguments come from.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, Join, JoinConstraint, JoinOperator, TableAlias,
    TableAliasColumnDef, TableFactor, TableWithJoins,
};
use runlake_store::Result;

use super::ast::{take, template};
use super::names::{called, folded};
use super::scope::{Reach, Scope};
use super::{fault, unsupported};

/// A column's name, and the list of its values. A column without a name is called as its table is.
type List = (Option<&'static str>, &'static str);

/// `jsonb` sorts the keys of an object, and `json` leaves them as they are written.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &[List])] = &[
    ("json_array_elements", &[(Some("value"), "pg_json_items($1)")]),
    ("jsonb_array_elements", &[(Some("value"), "pg_json_items($1)")]),
    ("json_array_elements_text", &[(Some("value"), "pg_json_texts(pg_json_items($1))")]),
    ("jsonb_array_elements_text", &[(Some("value"), "pg_json_texts(pg_json_items($1))")]),
    ("json_object_keys", &[(None, "pg_json_keys($1, false)")]),
    ("jsonb_object_keys", &[(None, "pg_json_keys($1, true)")]),
    ("json_each", &[(Some("key"), "pg_json_keys($1, false)"), (Some("value"), "pg_json_values($1, false)")]),
    ("jsonb_each", &[(Some("key"), "pg_json_keys($1, true)"), (Some("value"), "pg_json_values($1, true)")]),
    ("json_each_text", &[(Some("key"), "pg_json_keys($1, false)"), (Some("value"), "pg_json_texts(pg_json_values($1, false))")]),
    ("jsonb_each_text", &[(Some("key"), "pg_json_keys($1, true)"), (Some("value"), "pg_json_texts(pg_json_values($1, true))")]),
];

fn lists_of(function: &str) -> Option<&'static [List]> {
    let (_, lists) = FUNCTIONS.iter().find(|(name, _)| *name == function)?;
    Some(lists)
}

/// What stands for a call among the columns of a `SELECT`. `None` if `function` gives no rows.
pub(super) fn as_column(function: &str, argument: &mut Expr) -> Result<Option<Expr>> {
    match lists_of(function) {
        None => Ok(None),
        Some([(_, list)]) => template(&format!("unnest({list})"), &[take(argument)]).map(Some),
        Some(_) => Err(unsupported(format_args!("{function} outside FROM"))),
    }
}

/// Rewrites the calls in `FROM`.
pub(super) fn rewrite(scope: &mut Scope) -> Result<()> {
    let mut values = Vec::new();
    for item in &mut scope.select.from {
        let joined = item.joins.iter_mut().map(|join| &mut join.relation);
        for table in [&mut item.relation].into_iter().chain(joined) {
            values.extend(unnest(table)?);
        }
    }
    chain(&mut scope.select.from);
    // The name of a table with one column stands for that column.
    for (table, column) in values {
        let value = Expr::CompoundIdentifier(vec![table.clone(), column]);
        scope.define(&table, &value, Reach::Subqueries);
    }
    Ok(())
}

/// Makes `table` an `UNNEST`, if it is a function that gives rows. If it has one column, and under another name
/// than its own, returns both names.
fn unnest(table: &mut TableFactor) -> Result<Option<(Ident, Ident)>> {
    let (function, arguments, is_numbered, alias) = match table {
        TableFactor::Table {
            name,
            args: Some(arguments),
            with_ordinality,
            alias,
            ..
        } => (called(name), &arguments.args, *with_ordinality, alias),
        TableFactor::Function {
            name,
            args,
            with_ordinality,
            alias,
            ..
        } => (called(name), &*args, *with_ordinality, alias),
        _ => return Ok(None),
    };
    let Some(lists) = lists_of(&function) else {
        return Ok(None);
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(json))] = &arguments[..] else {
        return Err(fault("42883", format!("{function} takes one argument")));
    };
    let mut alias = alias.take().unwrap_or(TableAlias {
        explicit: true,
        name: Ident::new(&function),
        columns: Vec::new(),
        at: None,
    });

    let mut columns: Vec<(Ident, String)> = lists
        .iter()
        .map(|(name, list)| {
            (
                name.map_or(alias.name.clone(), Ident::new),
                list.to_string(),
            )
        })
        .collect();
    if is_numbered {
        let numbers = format!("pg_ordinals({})", columns[0].1);
        columns.push((Ident::new("ordinality"), numbers));
    }
    let mut array_exprs = Vec::new();
    for (place, (name, list)) in columns.into_iter().enumerate() {
        array_exprs.push(template(&list, std::slice::from_ref(json))?);
        if alias.columns.len() == place {
            alias.columns.push(TableAliasColumnDef {
                name,
                data_type: None,
            });
        }
    }
    let names = match &alias.columns[..] {
        [only] if folded(&only.name) != folded(&alias.name) => {
            Some((alias.name.clone(), only.name.clone()))
        }
        _ => None,
    };
    *table = TableFactor::UNNEST {
        alias: Some(alias),
        array_exprs,
        with_offset: false,
        with_offset_alias: None,
        with_ordinality: false,
    };
    Ok(names)
}

/// Makes `a, f(a.x) JOIN b` into `a CROSS JOIN f(a.x) JOIN b`, so that `a` is on the left of the function's join.
fn chain(from: &mut Vec<TableWithJoins>) {
    let is_unnest = |table: &TableFactor| matches!(table, TableFactor::UNNEST { .. });
    let is_nested = |item: &TableWithJoins| {
        let mut joined = item.joins.iter().map(|join| &join.relation);
        !item.joins.is_empty() && (is_unnest(&item.relation) || joined.any(is_unnest))
    };
    // These give other rows when they come after the cross join.
    let keeps_right = |join: &Join| {
        matches!(
            join.join_operator,
            JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
        )
    };
    let later = from.get(1..).unwrap_or_default();
    if !later.iter().any(is_nested) || later.iter().flat_map(|item| &item.joins).any(keeps_right) {
        return;
    }
    for item in from.split_off(1) {
        from[0].joins.push(Join {
            relation: item.relation,
            global: false,
            join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
        });
        from[0].joins.extend(item.joins);
    }
}
