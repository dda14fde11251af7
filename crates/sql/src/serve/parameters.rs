//! A prepared statement's parameters. Their values take their place in its syntax tree, as literals of their types.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use bytes::Buf;
use chrono::{DateTime, NaiveDate};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{self, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    Array, Expr, Function, FunctionArguments, LimitClause, Query, Statement, Value, Visit, Visitor,
    visit_expressions_mut,
};
use pgwire::api::Type;
use pgwire::error::PgWireResult;

use super::encode::{DAYS_TO_2000, MICROS_TO_2000};
use super::refusal;
use crate::postgres::types::{self, TYPES};
use crate::postgres::{Datum, Interval, OPERATORS, expression, parse_array};

/// From 0 for `$1`.
fn index(name: &str) -> Option<usize> {
    usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)
}

fn placeholder(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Nested(inner) => placeholder(inner),
        Expr::Value(value) if let Value::Placeholder(name) = &value.value => index(name),
        _ => None,
    }
}

/// The parameters of a statement, each with the type that its place implies.
#[derive(Default)]
pub(super) struct Implied(BTreeMap<usize, Option<Type>>);

impl Implied {
    pub(super) fn by_syntax(statement: &Statement) -> Self {
        let mut implied = Self::default();
        let _: ControlFlow<()> = statement.visit(&mut implied);
        implied
    }

    fn note(&mut self, parameter: Option<usize>, kind: Option<Type>) {
        if let Some(parameter) = parameter {
            let known = self.0.entry(parameter).or_default();
            *known = known.take().or(kind);
        }
    }

    pub(super) fn is_open(&self, declared: &[Option<Type>]) -> bool {
        self.0
            .iter()
            .any(|(place, kind)| kind.is_none() && declared.get(*place).is_none_or(Option::is_none))
    }

    /// Adds the types of what parameters are compared or reckoned with.
    pub(super) fn add_plan(&mut self, plan: &LogicalPlan) {
        for (name, kind) in plan.get_parameter_types().unwrap_or_default() {
            self.note(
                index(&name),
                kind.filter(|kind| !kind.is_null()).as_ref().map(types::of),
            );
        }
        _ = plan.apply_with_subqueries(|node| {
            let schema = merge_schema(&node.inputs());
            node.apply_expressions(|expr| {
                expr.apply(|expr| {
                    if let logical_expr::Expr::ScalarFunction(call) = expr
                        && OPERATORS.contains(&call.name())
                        && let [logical_expr::Expr::Placeholder(own), other]
                        | [other, logical_expr::Expr::Placeholder(own)] = &call.args[..]
                        && let Some(kind) =
                            other.get_type(&schema).ok().filter(|kind| !kind.is_null())
                    {
                        let kind = match types::of(&kind) {
                            Type::INTERVAL if !OPERATORS[..2].contains(&call.name()) => {
                                Type::FLOAT8
                            }
                            _ if kind.is_temporal() => Type::INTERVAL,
                            number => number,
                        };
                        self.note(index(&own.id), Some(kind));
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        });
    }

    /// The type of each parameter: the one that the client `declared`, or the one implied, or text.
    pub(super) fn settle(mut self, declared: &[Option<Type>]) -> Vec<Type> {
        let count = self
            .0
            .keys()
            .last()
            .map_or(0, |last| last + 1)
            .max(declared.len());
        let kind = |place| {
            declared
                .get(place)
                .cloned()
                .flatten()
                .or(self.0.remove(&place).flatten())
                .unwrap_or(Type::TEXT)
        };
        (0..count).map(kind).collect()
    }
}

impl Visitor for Implied {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            for count in limit
                .iter()
                .chain(offset.as_ref().map(|offset| &offset.value))
            {
                self.note(placeholder(count), Some(Type::INT8));
            }
        }
        self.note(
            query
                .fetch
                .as_ref()
                .and_then(|fetch| placeholder(fetch.quantity.as_ref()?)),
            Some(Type::INT8),
        );
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Cast {
                expr, data_type, ..
            } => self.note(placeholder(expr), types::written(data_type)),
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
                self.note(placeholder(right), Some(Type::TEXT_ARRAY))
            }
            // What `= ANY` has become in a query of the catalog.
            Expr::Function(Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) if name.to_string() == "array_contains" => {
                self.note(
                    list.args
                        .first()
                        .and_then(|array| index(&array.to_string())),
                    Some(Type::TEXT_ARRAY),
                );
            }
            other => self.note(placeholder(other), None),
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn bind(statement: &mut Statement, values: &[Expr]) {
    let _: ControlFlow<()> = visit_expressions_mut(statement, |expr| {
        if let Some(value) = placeholder(expr).and_then(|place| values.get(place)) {
            *expr = value.clone();
        }
        ControlFlow::Continue(())
    });
}

fn item_type(array: &Type) -> Option<&'static Type> {
    TYPES
        .iter()
        .find(|known| known.1 == *array)
        .map(|known| &known.0)
}

/// A value of `kind` that is written as `text`. Text itself stays a bare literal, and takes the type that its place needs.
fn literal(text: Option<String>, kind: &Type) -> Expr {
    let is_null = text.is_none();
    let value = Expr::value(text.map_or(Value::Null, Value::SingleQuotedString));
    let is_known = |kind: &Type| {
        TYPES.iter().any(|known| known.0 == *kind) && ![Type::TEXT, Type::VARCHAR].contains(kind)
    };
    let name = |kind: &Type| {
        if *kind == Type::OID {
            "int8".into()
        } else if is_known(kind) {
            kind.name().to_string()
        } else {
            "text".into()
        }
    };
    let cast = match item_type(kind) {
        Some(item) => expression(&format!("NULL::{}[]", name(item))),
        None => expression(&format!("NULL::{}", name(kind))).filter(|_| is_null || is_known(kind)),
    };
    match cast {
        Some(Expr::Cast {
            kind,
            data_type,
            array,
            format,
            ..
        }) => Expr::Cast {
            kind,
            expr: value.into(),
            data_type,
            array,
            format,
        },
        _ => value,
    }
}

/// A value to plan with before any is bound. A series cannot be planned with null.
pub(super) fn stand_in(kind: &Type) -> Expr {
    let text = match *kind {
        Type::INT2 | Type::INT4 | Type::INT8 | Type::INTERVAL => Some("1"),
        Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ => Some("2000-01-01"),
        _ => None,
    };
    literal(text.map(String::from), kind)
}

/// The literal for the bytes that a client sent.
pub(super) fn decode(bytes: Option<&[u8]>, kind: &Type, is_binary: bool) -> PgWireResult<Expr> {
    let Some(bytes) = bytes else {
        return Ok(literal(None, kind));
    };
    let invalid = || refusal("22P03", format!("a parameter is no valid {}", kind.name()));
    let text = || String::from_utf8(bytes.into()).ok();
    let Some(item) = item_type(kind) else {
        let text = if is_binary {
            binary(bytes, kind)
        } else {
            text()
        };
        return Ok(literal(Some(text.ok_or_else(invalid)?), kind));
    };
    let items = if is_binary {
        binary_items(bytes, item)
    } else {
        text().as_deref().and_then(parse_array)
    };
    let elem: Vec<Expr> = items
        .ok_or_else(invalid)?
        .into_iter()
        .map(|text| literal(text, item))
        .collect();
    Ok(if elem.is_empty() {
        literal(Some("{}".into()), kind)
    } else {
        Expr::Array(Array { elem, named: true })
    })
}

/// The text of a value in binary form.
fn binary(mut bytes: &[u8], kind: &Type) -> Option<String> {
    let time = |micros: i64| {
        Some(Datum::Timestamp(
            DateTime::from_timestamp_micros(micros.checked_add(MICROS_TO_2000)?)?.naive_utc(),
        ))
    };
    let value = match *kind {
        Type::BOOL => Datum::Bool(bytes.try_get_u8().ok()? != 0),
        Type::INT2 => Datum::Int(bytes.try_get_i16().ok()?.into()),
        Type::INT4 => Datum::Int(bytes.try_get_i32().ok()?.into()),
        Type::OID => Datum::Int(bytes.try_get_u32().ok()?.into()),
        Type::INT8 => Datum::Int(bytes.try_get_i64().ok()?),
        Type::FLOAT4 => Datum::Real(bytes.try_get_f32().ok()?),
        Type::FLOAT8 => Datum::Float(bytes.try_get_f64().ok()?),
        Type::BYTEA => Datum::Bytes(bytes.into()),
        Type::DATE => Datum::Date(NaiveDate::from_epoch_days(
            bytes.try_get_i32().ok()?.checked_add(DAYS_TO_2000)?,
        )?),
        Type::TIME => Datum::Time(bytes.try_get_i64().ok()?),
        Type::TIMESTAMP => time(bytes.try_get_i64().ok()?)?,
        Type::TIMESTAMPTZ => return Some(format!("{}+00", time(bytes.try_get_i64().ok()?)?)),
        Type::INTERVAL => Datum::Interval(Interval {
            micros: bytes.try_get_i64().ok()?,
            days: bytes.try_get_i32().ok()?,
            months: bytes.try_get_i32().ok()?,
        }),
        Type::NUMERIC => return numeric(bytes),
        Type::JSONB => return String::from_utf8(bytes.get(1..)?.into()).ok(),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON | Type::CHAR => {
            return String::from_utf8(bytes.into()).ok();
        }
        _ => return None,
    };
    Some(value.to_string())
}

fn numeric(mut bytes: &[u8]) -> Option<String> {
    let [_, first, sign, places] = [(); 4].map(|()| bytes.try_get_i16().ok());
    let groups: Vec<i16> = std::iter::from_fn(|| bytes.try_get_i16().ok()).collect();
    let first = first.filter(|first| (-20..20).contains(first))?;
    let group = |place: i16| {
        format!(
            "{:04}",
            usize::try_from(first - place)
                .ok()
                .and_then(|index| groups.get(index))
                .unwrap_or(&0)
        )
    };
    let whole: String = (0..=first.max(0)).rev().map(group).collect();
    let fraction: String = (1..=10).map(|place| group(-place)).collect();
    let sign = ["", "-"].get(usize::try_from(sign?).ok()? >> 14)?;
    Some(format!(
        "{sign}{whole}.{}",
        fraction.get(..usize::try_from(places?).ok()?.min(40))?
    ))
}

fn binary_items(mut bytes: &[u8], kind: &Type) -> Option<Vec<Option<String>>> {
    let dimensions = usize::try_from(bytes.try_get_i32().ok()?)
        .ok()
        .filter(|dimensions| *dimensions <= 1)?;
    bytes = bytes.get(8 + 8 * dimensions..)?;
    let mut items = Vec::new();
    while let Ok(length) = bytes.try_get_i32() {
        items.push(match usize::try_from(length) {
            Ok(length) => Some(binary(bytes.split_off(..length)?, kind)?),
            Err(_) => None,
        });
    }
    Some(items)
}
