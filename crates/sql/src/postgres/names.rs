//! The names of a result's columns.
//!
//! Inside a statement they are PostgreSQL's: `sum`, or `?column?`. Those of the result itself must
//! differ, and are the text of their expression. [`Names`] leads from those back to PostgreSQL's.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor,
    TableWithJoins, TrimWhereField, Value, visit_expressions, visit_expressions_mut,
};
use foldhash::{HashMap, HashSet};
use runlake_formats::text::clip;

/// What PostgreSQL calls the columns of a result, where that is not their name here.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, String>);

impl Names {
    pub(crate) fn of<'a>(&'a self, column: &'a str) -> &'a str {
        self.0.get(column).map_or(column, String::as_str)
    }
}

pub(super) fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() {
        name.value.clone()
    } else {
        name.value.to_lowercase()
    }
}

/// The name of a function, without its schema.
pub(super) fn called(name: &ObjectName) -> String {
    let last = name.0.last().and_then(|part| part.as_ident());
    last.map(folded).unwrap_or_default()
}

fn name(expr: &Expr) -> Option<String> {
    match expr {
        _ if let Some(name) = own_name(expr) => Some(name),
        Expr::Nested(inner) => name(inner),
        Expr::Cast { data_type, .. } => Some(type_name(data_type)),
        Expr::TypedString(literal) => Some(type_name(&literal.data_type)),
        Expr::Case { .. } => Some("case".into()),
        Expr::Interval(_) => Some("interval".into()),
        _ => None,
    }
}

/// The name of a column or function, which stays through a cast.
fn own_name(expr: &Expr) -> Option<String> {
    let word = match expr {
        Expr::Identifier(name) => return Some(folded(name)),
        Expr::CompoundIdentifier(names) => return names.last().map(folded),
        Expr::Function(function) => return function.name.0.last()?.as_ident().map(folded),
        Expr::Nested(inner)
        | Expr::Collate { expr: inner, .. }
        | Expr::CompoundFieldAccess { root: inner, .. }
        | Expr::Cast { expr: inner, .. }
        | Expr::Case {
            else_result: Some(inner),
            ..
        } => return own_name(inner),
        Expr::Subquery(query) => return item_name(query.body.as_select()?.projection.first()?),
        Expr::Extract { .. } => "extract",
        Expr::Substring {
            shorthand: true, ..
        } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim {
            trim_where: None | Some(TrimWhereField::Both),
            ..
        } => "btrim",
        Expr::Position { .. } => "position",
        Expr::Floor { .. } => "floor",
        Expr::Ceil { .. } => "ceil",
        Expr::AtTimeZone { .. } => "timezone",

        Expr::Array(_) => "array",
        Expr::Exists { .. } => "exists",
        _ => return None,
    };
    Some(word.into())
}

fn type_name(written: &datafusion::sql::sqlparser::ast::DataType) -> String {
    super::types::written(written).map_or_else(
        || written.to_string().to_lowercase(),
        |known| known.name().trim_start_matches('_').into(),
    )
}

fn item_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::UnnamedExpr(expr) => Some(name(expr).unwrap_or("?column?".into())),
        SelectItem::ExprWithAlias { alias, .. } => Some(folded(alias)),
        _ => None,
    }
}

/// Names the columns of `query`. `result` is given if they are those of the whole statement.
pub(super) fn assign(query: &mut Query, mut result: Option<&mut Names>) {
    point_at_input(query);
    let mut renamed = HashMap::default();
    let mut sets = vec![&mut *query.body];
    let mut is_first = true;
    while let Some(set) = sets.pop() {
        match set {
            SetExpr::SetOperation { left, right, .. } => sets.extend([&mut **right, &mut **left]),
            SetExpr::Select(select) if std::mem::take(&mut is_first) => {
                renamed = assign_in(select, result.take())
            }
            SetExpr::Select(select) => drop(assign_in(select, None)),
            _ => {}
        }
    }
    if let Some(OrderByKind::Expressions(keys)) =
        query.order_by.as_mut().map(|order| &mut order.kind)
    {
        for key in keys {
            if let Expr::Identifier(name) = &mut key.expr
                && let Some(own) = renamed.get(&folded(name))
            {
                *name = Ident::with_quote('"', own);
            }
        }
    }
}

/// In an expression of `HAVING` or `ORDER BY`, a name is that of an input column, even if an output column has it too.
fn point_at_input(query: &mut Query) {
    let SetExpr::Select(select) = &mut *query.body else {
        return;
    };
    let expr_of = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            Some(expr.clone())
        }
        _ => None,
    };
    let mut later: Vec<&mut Expr> = select.having.iter_mut().collect();
    if let Some(OrderByKind::Expressions(keys)) =
        query.order_by.as_mut().map(|order| &mut order.kind)
    {
        let outputs: Vec<Expr> = select.projection.iter().map_while(expr_of).collect();
        for key in keys
            .iter_mut()
            .filter(|key| !matches!(key.expr, Expr::Identifier(_) | Expr::Value(_)))
        {
            match outputs.iter().position(|output| *output == key.expr) {
                Some(place) => {
                    key.expr = Expr::value(Value::Number((place + 1).to_string(), false))
                }
                None => later.push(&mut key.expr),
            }
        }
    }
    let table = match &select.from[..] {
        [TableWithJoins { relation, joins }] if joins.is_empty() && !later.is_empty() => {
            match relation {
                TableFactor::Table {
                    alias: Some(alias), ..
                }
                | TableFactor::Derived {
                    alias: Some(alias), ..
                } => Some(&alias.name),
                TableFactor::Table {
                    name, args: None, ..
                } => name.0.last().and_then(|part| part.as_ident()),
                _ => None,
            }
        }
        _ => None,
    };
    let Some(table) = table else { return };
    let outputs: HashSet<String> = select.projection.iter().filter_map(item_name).collect();
    let mut inputs = HashSet::default();
    let _: ControlFlow<()> = visit_expressions(&select.projection, |expr| {
        if let Expr::Identifier(name) = expr {
            inputs.insert(folded(name));
        }
        ControlFlow::Continue(())
    });
    for expr in later
        .into_iter()
        .filter(|expr| !expr.to_string().contains("SELECT"))
    {
        let _: ControlFlow<()> = visit_expressions_mut(expr, |expr| {
            if let Expr::Identifier(name) = expr
                && inputs.contains(&folded(name))
                && outputs.contains(&folded(name))
            {
                *expr = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
            }
            ControlFlow::Continue(())
        });
    }
}

/// Returns the name that each of PostgreSQL's has here.
fn assign_in(select: &mut Select, mut result: Option<&mut Names>) -> HashMap<String, String> {
    let mut taken = HashSet::default();
    let mut renamed = HashMap::default();
    for item in &mut select.projection {
        let Some(theirs) = item_name(item) else {
            continue;
        };
        let is_named = !matches!(item, SelectItem::UnnamedExpr(expr) if !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)));
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else {
            continue;
        };
        let wanted = if is_named || result.is_none() {
            theirs.clone()
        } else {
            clip(&expr.to_string(), 63).into_owned()
        };
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let ours = [wanted.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default();
        if !is_named || ours != theirs {
            let expr = super::ast::take(expr);
            *item = SelectItem::ExprWithAlias {
                expr,
                alias: Ident::with_quote('"', &ours),
            };
        }
        if let Some(Names(names)) = &mut result {
            names.insert(ours.clone(), theirs.clone());
        }
        renamed.entry(theirs).or_insert(ours);
    }
    renamed
}
