//! Rewriting operators, casts and the other parts of an expression. Function calls are left to [`calls`].

use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, CastKind, CeilFloorKind, CharacterLength, DataType, DateTimeField,
    ExactNumberInfo, Expr, Ident, SetExpr, TableFactor, Value,
};
use runlake_json::json::Parsed;
use runlake_store::Result;

use super::ast::{
    bare, expression, is_json, narrow, native_cast, null_of, quoted, take, template, text,
};
use super::calls::{self, call, json_step};
use super::names::folded;
use super::{Numeric, parse_array, unsupported};

/// What must be decided while the parts of `expr` are as they were written.
pub(super) fn prepare(expr: &mut Expr) -> Result<()> {
    use BinaryOperator::*;
    match expr {
        Expr::SimilarTo { .. } => return Err(unsupported("SIMILAR TO, in place of LIKE or ~,")),
        Expr::BinaryOp {
            left,
            op: op @ (AtArrow | ArrowAt),
            right,
        } if is_json(left) || is_json(right) => {
            if *op == ArrowAt {
                std::mem::swap(left, right);
            }
            *expr = call("pg_json_contains", vec![take(left), take(right)]);
        }
        // A number in JSON is a `numeric`, and so is rounded.
        Expr::Cast {
            expr: inner,
            data_type:
                DataType::Int(_)
                | DataType::Integer(_)
                | DataType::BigInt(_)
                | DataType::Int4(_)
                | DataType::Int8(_),
            ..
        } if is_json(inner) => {
            **inner = call("pg_numeric", vec![take(inner)]);
        }
        Expr::Interval(interval) if interval.last_field.is_none() => {
            let value = text(&interval.value).unwrap_or_else(|| interval.value.to_string());
            let unit = interval
                .leading_field
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default();
            *expr = native_cast(
                quoted(format!("{value} {unit}")),
                DataType::Interval {
                    fields: None,
                    precision: None,
                },
            );
        }
        Expr::AnyOp {
            left,
            compare_op: Eq,
            right,
            ..
        } if let Some(list) = items(right) => *expr = among(take(left), list, false),
        Expr::AllOp {
            left,
            compare_op: NotEq,
            right,
        } if let Some(list) = items(right) => *expr = among(take(left), list, true),
        // DataFusion moves the left side into the subquery, where a column of the same name would take its place.
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
            if let Expr::Subquery(own) = &mut **right
                && let Some(Expr::Subquery(mut renamed)) =
                    expression("(SELECT * FROM (SELECT 1) AS __set (__value))")
                && let SetExpr::Select(select) = &mut *renamed.body
                && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
            {
                std::mem::swap(subquery, own);
                *own = renamed;
            }
        }
        Expr::Function(function) => calls::prepare(function),
        _ => {}
    }
    Ok(())
}

/// The items of an array that is written out.
fn items(array: &Expr) -> Option<Vec<Expr>> {
    match bare(array) {
        Expr::Array(Array { elem, .. }) => Some(elem.clone()),
        Expr::Cast {
            expr,
            data_type: DataType::Array(_),
            ..
        } => items(expr),
        literal => Some(
            parse_array(&text(literal)?)?
                .into_iter()
                .map(|item| item.map_or(Expr::value(Value::Null), quoted))
                .collect(),
        ),
    }
}

fn among(value: Expr, list: Vec<Expr>, negated: bool) -> Expr {
    if list.is_empty() {
        Expr::value(Value::Boolean(negated))
    } else {
        Expr::InList {
            expr: value.into(),
            list,
            negated,
        }
    }
}

/// What stands for `expr`, whose parts are rewritten already. `None` if it stays.
pub(super) fn replacement(expr: &mut Expr) -> Result<Option<Expr>> {
    const NO_FIELD: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
    Ok(Some(match expr {
        Expr::BinaryOp { left, op, right } => return operation(left, op, right),
        Expr::Cast {
            kind: CastKind::Cast | CastKind::DoubleColon,
            expr,
            data_type,
            array: false,
            format: None,
        } => cast(take(expr), data_type.clone())?,
        Expr::TypedString(literal) => cast(
            Expr::Value(literal.value.clone()),
            literal.data_type.clone(),
        )?,
        Expr::Function(function) => return calls::replacement(function),
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => calls::with_zone("pg_timezone", vec![take(time_zone), take(timestamp)]),
        Expr::Extract { field, expr, .. } => {
            calls::extract(field.to_string().trim_matches('\''), take(expr))
        }
        Expr::Floor { expr, field } if *field == NO_FIELD => call("pg_floor", vec![take(expr)]),
        Expr::Ceil { expr, field } if *field == NO_FIELD => call("pg_ceil", vec![take(expr)]),
        Expr::Substring {
            expr,
            substring_from: Some(pattern),
            substring_for: None,
            shorthand: false,
            ..
        } if text(pattern).is_some() => template(
            "array_element(regexp_match($1, $2), 1)",
            &[take(expr), take(pattern)],
        )?,
        Expr::Collate { expr, collation } => {
            match collation.0.last().and_then(|part| part.as_ident()) {
                Some(Ident { value, .. }) if ["C", "POSIX", "default"].contains(&&**value) => {
                    take(expr)
                }
                _ => return Err(unsupported(format_args!("the collation {collation}"))),
            }
        }
        Expr::Identifier(name)
            if name.quote_style.is_none()
                && let Some(value) = calls::keyword(&folded(name)) =>
        {
            value
        }
        Expr::Case {
            conditions,
            else_result,
            ..
        } => {
            conditions
                .iter_mut()
                .map(|case| &mut case.result)
                .chain(else_result.as_deref_mut())
                .for_each(narrow);
            return Ok(None);
        }
        Expr::Like {
            pattern,
            escape_char,
            ..
        }
        | Expr::ILike {
            pattern,
            escape_char,
            ..
        } => {
            // DataFusion knows no escape character but the backslash.
            if let Some(escape) = escape_char
                .clone()
                .and_then(|escape| escape.into_string()?.parse::<char>().ok())
            {
                let sql = format!(
                    r"regexp_replace($1, '\x{{{:x}}}(.)|(\\)', '\$1$2', 'g')",
                    u32::from(escape)
                );
                **pattern = template(&sql, &[take(pattern)])?;
                *escape_char = None;
            }
            return Ok(None);
        }
        _ => return Ok(None),
    }))
}

fn operation(left: &mut Expr, operator: &BinaryOperator, right: &mut Expr) -> Result<Option<Expr>> {
    use BinaryOperator::*;
    let name = match operator {
        Plus => "pg_add",
        Minus => "pg_subtract",
        Multiply => "pg_multiply",
        Divide => "pg_divide",
        Modulo => "pg_modulo",
        PGExp => "pg_power",
        Question => "pg_json_has",
        AtArrow if text(right).is_some_and(|part| Parsed::new(&part).root().exists()) => {
            "pg_json_contains"
        }
        Arrow | LongArrow => {
            return Ok(Some(json_step(
                take(left),
                take(right),
                false,
                *operator == LongArrow,
            )));
        }
        HashArrow | HashLongArrow => {
            let path =
                items(right).ok_or_else(|| unsupported("a JSON path that is not written out"))?;
            return Ok(Some(calls::json_path(
                take(left),
                path,
                *operator == HashLongArrow,
            )));
        }
        StringConcat => {
            let joined = Expr::BinaryOp {
                left: take(left).into(),
                op: StringConcat,
                right: take(right).into(),
            };
            return Ok(Some(call(super::CHECK, vec![joined])));
        }
        _ => return Ok(None),
    };
    narrow(left);
    narrow(right);
    Ok(Some(call(name, vec![take(left), take(right)])))
}

fn cast(value: Expr, to: DataType) -> Result<Expr> {
    use DataType::*;
    let to = match to {
        JSON | JSONB => return Ok(call("pg_json", vec![value])),
        Numeric(ExactNumberInfo::None) | Decimal(ExactNumberInfo::None) => {
            // A literal has just the places that are written.
            let literal = text(&value)
                .filter(|digits| self::Numeric::parse(digits).is_some())
                .and_then(|digits| expression(&digits));
            return Ok(call("pg_numeric", vec![literal.unwrap_or(value)]));
        }
        Varchar(Some(CharacterLength::IntegerLength { length, .. }))
        | CharacterVarying(Some(CharacterLength::IntegerLength { length, .. })) => {
            return template(&format!("left($1, {length})"), &[cast(value, Text)?]);
        }
        Char(None) | Character(None) => return template("left($1, 1)", &[cast(value, Text)?]),
        Char(_) | Character(_) | Timestamp(Some(0..6), _) => {
            return Err(unsupported(format_args!("the type {to}")));
        }
        Float(ExactNumberInfo::Precision(..=24)) => Real,
        Float(_) => DoublePrecision,
        CharacterVarying(_) => Text,
        Custom(name, _) if ["name", "bpchar"].contains(&&*name.to_string().to_lowercase()) => Text,
        other => other,
    };
    Ok(call("pg_cast", vec![value, null_of(to)]))
}
