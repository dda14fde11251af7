//! Outer joins with `USING`. DataFusion takes the shared column from one side, even where that side has no row. So
//! such a join is written with `ON`, and the column's name stands for the side that has it.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Ident, Join, JoinConstraint, JoinOperator, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins, WildcardAdditionalOptions,
};
use runlake_store::Result;

use super::calls::call;
use super::names::folded;
use super::scope::{Reach, Scope};
use super::unsupported;

/// Which side has a row in every row of a join.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Both,
    Left,
    Right,
    Neither,
}

fn parts(join: &mut Join) -> Option<(Kept, &mut JoinConstraint)> {
    use JoinOperator::*;
    match &mut join.join_operator {
        Join(on) | Inner(on) => Some((Kept::Both, on)),
        Left(on) | LeftOuter(on) => Some((Kept::Left, on)),
        Right(on) | RightOuter(on) => Some((Kept::Right, on)),
        FullOuter(on) => Some((Kept::Neither, on)),
        _ => None,
    }
}

fn name_of(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table {
            alias: Some(alias), ..
        }
        | TableFactor::Derived {
            alias: Some(alias), ..
        }
        | TableFactor::UNNEST {
            alias: Some(alias), ..
        }
        | TableFactor::NestedJoin {
            alias: Some(alias), ..
        } => Some(alias.name.clone()),
        TableFactor::Table {
            name, args: None, ..
        } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// The columns of joined tables, as `*` lists them.
struct Columns {
    /// Those of `USING`, each with its value.
    shared: Vec<(Ident, Expr)>,
    /// Each table, with the columns that it has given to `shared`.
    tables: Vec<(Ident, Vec<Ident>)>,
}

pub(super) fn rewrite(scope: &mut Scope) -> Result<()> {
    let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
    let has_star = scope.select.projection.iter().any(is_star);
    let is_affected = |join: &mut Join| match parts(join) {
        Some((kept, JoinConstraint::Using(_) | JoinConstraint::Natural)) => {
            kept != Kept::Both && (kept != Kept::Left || has_star)
        }
        _ => false,
    };
    if !scope
        .select
        .from
        .iter_mut()
        .flat_map(|item| &mut item.joins)
        .any(is_affected)
    {
        return Ok(());
    }
    let all: Option<Vec<Columns>> = scope.select.from.iter_mut().map(write_out).collect();
    let all = all.ok_or_else(|| {
        unsupported("an outer join that is NATURAL, or has USING among unnamed or several other tables, in place of ON,")
    })?;

    let mut star = Vec::new();
    for Columns { shared, tables } in all {
        for (name, value) in shared {
            scope.define(&name, &value, Reach::Own);
            star.push(SelectItem::ExprWithAlias {
                expr: value,
                alias: name,
            });
        }
        for (table, given) in tables {
            let given = Vec::from_iter(given.into_iter().map(|name| vec![name].into()));
            let options = WildcardAdditionalOptions {
                opt_exclude: (!given.is_empty()).then_some(ExcludeSelectItem::Multiple(given)),
                ..Default::default()
            };
            let table = SelectItemQualifiedWildcardKind::ObjectName(vec![table].into());
            star.push(SelectItem::QualifiedWildcard(table, options));
        }
    }
    let items = std::mem::take(&mut scope.select.projection).into_iter();
    let items = items.flat_map(|item| {
        if is_star(&item) {
            star.clone()
        } else {
            vec![item]
        }
    });
    scope.select.projection = items.collect();
    Ok(())
}

/// Writes each `USING` as `ON`. `None` if only the tables' schemas could tell which has a column.
fn write_out(item: &mut TableWithJoins) -> Option<Columns> {
    let of =
        |table: &Ident, name: &Ident| Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
    let pair = |left: Expr, op, right: Expr| Expr::BinaryOp {
        left: left.into(),
        op,
        right: right.into(),
    };
    let mut shared = Vec::<(Ident, Expr)>::new();
    let mut tables = vec![(name_of(&item.relation)?, Vec::new())];
    for join in &mut item.joins {
        let table = name_of(&join.relation)?;
        let mut names = Vec::new();
        if let Some((kept, constraint)) = parts(join) {
            match constraint {
                JoinConstraint::Natural => return None,
                JoinConstraint::Using(listed) => {
                    names = listed
                        .iter()
                        .map(|name| name.0.last()?.as_ident().cloned())
                        .collect::<Option<_>>()?;
                }
                _ => {}
            }
            let mut conditions = Vec::new();
            for (place, name) in names.iter().enumerate() {
                let earlier = shared
                    .iter()
                    .position(|(other, _)| folded(other) == folded(name));
                let left = match (earlier, &mut tables[..]) {
                    (Some(earlier), _) => shared.remove(earlier).1,
                    (None, [(only, given)]) => {
                        given.push(name.clone());
                        of(only, name)
                    }
                    (None, _) => return None,
                };
                let right = of(&table, name);
                conditions.push(pair(left.clone(), BinaryOperator::Eq, right.clone()));
                let value = match kept {
                    Kept::Both | Kept::Left => left,
                    Kept::Right => right,
                    Kept::Neither => call("coalesce", vec![left, right]),
                };
                shared.insert(place.min(shared.len()), (name.clone(), value));
            }
            if let Some(all) = conditions
                .into_iter()
                .reduce(|all, one| pair(all, BinaryOperator::And, one))
            {
                *constraint = JoinConstraint::On(all);
            }
        }
        tables.push((table, names));
    }
    Some(Columns { shared, tables })
}
