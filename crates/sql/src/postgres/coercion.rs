//! The conversions that a statement does not spell out.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::arithmetic::{is_length, is_moment};
use super::datum::{DURATION, INTERVAL, TIMESTAMP};
use super::functions::cast_to;
use super::numeric::OPEN_PLACES;
use super::plain_type;

/// Gives values that are compared, or of which one is chosen, the type that PostgreSQL would.
#[derive(Debug)]
pub(super) struct Unify;

impl FunctionRewrite for Unify {
    fn name(&self) -> &str {
        "unify_like_postgresql"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::*;
        let is_changed = match &mut expr {
            Expr::BinaryExpr(pair)
                if matches!(
                    pair.op,
                    Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
                ) =>
            {
                unify(vec![&mut pair.left, &mut pair.right], schema, &DURATION)?
            }
            Expr::Between(range) => unify(
                vec![&mut range.expr, &mut range.low, &mut range.high],
                schema,
                &DURATION,
            )?,
            Expr::InList(list) => unify(
                list.list.iter_mut().chain([&mut *list.expr]).collect(),
                schema,
                &DURATION,
            )?,
            Expr::Case(case) => {
                let (tests, results): (Vec<_>, Vec<_>) = case
                    .when_then_expr
                    .iter_mut()
                    .map(|(test, result)| (&mut **test, &mut **result))
                    .unzip();
                let compared = case
                    .expr
                    .as_deref_mut()
                    .map(|value| tests.into_iter().chain([value]).collect());
                unify(compared.unwrap_or_default(), schema, &DURATION)?
                    | unify(
                        results
                            .into_iter()
                            .chain(case.else_expr.as_deref_mut())
                            .collect(),
                        schema,
                        &INTERVAL,
                    )?
            }
            Expr::ScalarFunction(call)
                if ["coalesce", "nullif", "greatest", "least"].contains(&call.name()) =>
            {
                unify(call.args.iter_mut().collect(), schema, &DURATION)?
            }
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, is_changed))
    }
}

/// A quoted literal has no type of its own.
fn is_quoted(value: &Expr) -> bool {
    value
        .as_literal()
        .is_some_and(|literal| literal.try_as_str().is_some())
}

/// Casts those of `values` that DataFusion would convert otherwise. Lengths of time become `length`, unless all are durations.
fn unify(values: Vec<&mut Expr>, schema: &DFSchema, length: &DataType) -> Result<bool> {
    let types: Vec<DataType> = values
        .iter()
        .map(|value| value.get_type(schema).unwrap_or(Null))
        .collect();
    let known = values
        .iter()
        .zip(&types)
        .filter(|(value, own)| !is_quoted(value) && !own.is_null());
    let known: Vec<DataType> = known.map(|(_, own)| plain_type(own)).collect();
    let all = |test: fn(&DataType) -> bool| known.iter().all(test);
    let common = match known.first() {
        None => return Ok(false),
        _ if all(is_moment) => {
            let zoned = known
                .iter()
                .find(|own| matches!(own, Timestamp(_, Some(_))));
            zoned.cloned().unwrap_or(if known.contains(&TIMESTAMP) {
                TIMESTAMP
            } else {
                Date32
            })
        }
        _ if all(|own| *own == DURATION) => DURATION,
        _ if all(is_length) => length.clone(),
        _ if all(DataType::is_integer) => Int64,
        _ if all(DataType::is_numeric) && known.iter().any(DataType::is_floating) => Float64,
        _ if all(DataType::is_numeric) => Decimal128(38, OPEN_PLACES),
        Some(only @ (Boolean | Time64(_))) => only.clone(),
        _ => return Ok(false),
    };
    let mut is_changed = false;
    for (value, own) in values.into_iter().zip(types) {
        let differs =
            own != common && (common.is_temporal() || (common == Float64 && own.is_decimal()));
        if is_quoted(value) || differs {
            *value = cast_to(std::mem::take(value), &common)?;
            is_changed = true;
        }
    }
    Ok(is_changed)
}

/// Replaces the casts that DataFusion added where Arrow's would lose the zone, or write a value otherwise.
#[derive(Debug)]
pub(super) struct MendCasts;

impl FunctionRewrite for MendCasts {
    fn name(&self) -> &str {
        "cast_like_postgresql"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        let Expr::Cast(mut cast) = expr else {
            return Ok(Transformed::no(expr));
        };
        let from = plain_type(&cast.expr.get_type(schema).unwrap_or(Null));
        let to = plain_type(cast.field.data_type());
        let has_zone = |own: &DataType| matches!(own, Timestamp(_, Some(_)));
        let changes_zone = is_moment(&from) && is_moment(&to) && has_zone(&from) != has_zone(&to);
        let is_written = cast.field.data_type().is_string()
            && (from.is_temporal() || from.is_floating() || from.is_decimal());
        if changes_zone || is_written {
            *cast.expr = cast_to(std::mem::take(&mut *cast.expr), &to)?;
        }
        Ok(Transformed::new_transformed(
            Expr::Cast(cast),
            changes_zone || is_written,
        ))
    }
}
