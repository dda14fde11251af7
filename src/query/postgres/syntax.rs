//! Rewriting a statement's clauses, operators and casts. Its function calls are left to [`calls`].

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, CastKind, CeilFloorKind, CharacterLength, DataType, DateTimeField,
    ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, Ident, LimitClause, Query, SelectItem,
    SetExpr, SetOperator, SetQuantifier, Statement, TableAliasColumnDef, TableFactor,
    UnaryOperator, Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use runlake_models::json::Parsed;

use super::calls::{self, call, json_step};
use super::names::{self, Names, folded};
use super::{Numeric, fault, parse_array, precedence, unsupported};
use crate::{Error, Result};

/// The time that planning takes grows with the square of this.
const MOST_DEPTH: usize = 500;

pub(crate) fn rewrite(statement: &mut Statement) -> Result<Names> {
    let _: ControlFlow<()> = visit_expressions_mut(statement, |expr| {
        precedence::mend(expr);
        ControlFlow::Continue(())
    });
    let mut rewriter = Rewriter::default();
    match statement.visit(&mut rewriter) {
        ControlFlow::Continue(()) => Ok(rewriter.names.unwrap_or_default()),
        ControlFlow::Break(error) => Err(error),
    }
}

/// For a query of the catalog, whose casts and operators are the catalog's own: rewrites only what DataFusion lacks.
pub(crate) fn supplement(statement: &mut Statement) -> Result<()> {
    let walk = visit_expressions_mut(statement, |expr| match expr {
        Expr::Cast {
            data_type: json @ (DataType::JSON | DataType::JSONB),
            ..
        } => {
            *json = DataType::Text;
            ControlFlow::Continue(())
        }
        Expr::Function(function) if !function.name.to_string().eq_ignore_ascii_case("format") => {
            ControlFlow::Continue(())
        }
        Expr::Function(_) | Expr::Like { .. } | Expr::ILike { .. } | Expr::Identifier(_) => {
            replace(expr)
        }
        _ => ControlFlow::Continue(()),
    });
    walk.break_value().map_or(Ok(()), Err)
}

pub(crate) fn expression(sql: &str) -> Option<Expr> {
    Parser::new(&PostgreSqlDialect {})
        .try_with_sql(sql)
        .ok()?
        .parse_expr()
        .ok()
}

/// The expression `sql`, in which `$1`, `$2` and so on stand for `arguments`. It is not rewritten further.
pub(super) fn template(sql: &str, arguments: &[Expr]) -> Result<Expr> {
    let mut expr =
        expression(sql).ok_or_else(|| Error::internal(format!("`{sql}` is no expression")))?;
    let _: ControlFlow<()> = visit_expressions_mut(&mut expr, |inner| {
        if let Expr::Value(value) = inner
            && let Value::Placeholder(name) = &value.value
            && let Some(argument) = name[1..]
                .parse()
                .ok()
                .and_then(|number: usize| arguments.get(number - 1))
        {
            *inner = argument.clone();
        }
        ControlFlow::Continue(())
    });
    Ok(expr)
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn quoted(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn bare(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr {
        bare(inner)
    } else {
        expr
    }
}

/// The text of a quoted literal.
pub(super) fn text(expr: &Expr) -> Option<String> {
    let Expr::Value(value) = bare(expr) else {
        return None;
    };
    value.value.clone().into_string()
}

pub(super) fn integer(expr: &Expr) -> Option<i32> {
    match bare(expr) {
        Expr::Value(value) if let Value::Number(digits, _) = &value.value => digits.parse().ok(),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => integer(expr)?.checked_neg(),
        _ => None,
    }
}

fn native_cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: expr.into(),
        data_type,
        array: false,
        format: None,
    }
}

/// A null that shows a function a type.
pub(super) fn null_of(data_type: DataType) -> Expr {
    native_cast(Expr::value(Value::Null), data_type)
}

/// Makes a small literal an `integer`, as it is in PostgreSQL. The sum of such is divided without a fraction.
pub(super) fn narrow(expr: &mut Expr) {
    if integer(expr).is_some() {
        *expr = native_cast(take(expr), DataType::Int(None));
    }
}

fn is_json(expr: &Expr) -> bool {
    matches!(
        bare(expr),
        Expr::Cast {
            data_type: DataType::JSON | DataType::JSONB,
            ..
        } | Expr::BinaryOp {
            op: BinaryOperator::Arrow | BinaryOperator::HashArrow,
            ..
        }
    )
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

#[derive(Default)]
struct Rewriter {
    /// There once the outermost query was seen.
    names: Option<Names>,
    /// For each expression that is open, how deep it lies. `AND` and `OR` do not count.
    depths: Vec<usize>,
}

impl VisitorMut for Rewriter {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let is_outermost = self.names.is_none();
        names::assign(
            query,
            Some(self.names.get_or_insert_default()).filter(|_| is_outermost),
        );
        flow(clauses(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(each_set(&mut query.body, &mut |set| {
            match set {
                SetExpr::Values(values) => values
                    .rows
                    .iter_mut()
                    .flat_map(|row| row.iter_mut())
                    .for_each(narrow),
                SetExpr::Select(select) => {
                    for item in &mut select.projection {
                        if let SelectItem::ExprWithAlias { expr, .. } = item {
                            narrow(expr);
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        }))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(source(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let is_logical = matches!(
            expr,
            Expr::BinaryOp {
                op: BinaryOperator::And | BinaryOperator::Or,
                ..
            }
        );
        let depth = self.depths.last().unwrap_or(&0) + usize::from(!is_logical);
        self.depths.push(depth);
        if depth > MOST_DEPTH {
            return ControlFlow::Break(fault(
                "54001",
                format!("an expression has more than the limit of {MOST_DEPTH} operators in a row"),
            ));
        }
        flow(prepare(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depths.pop();
        replace(expr)
    }
}

fn each_set(set: &mut SetExpr, visit: &mut impl FnMut(&mut SetExpr) -> Result<()>) -> Result<()> {
    visit(set)?;
    if let SetExpr::SetOperation { left, right, .. } = set {
        each_set(left, visit)?;
        each_set(right, visit)?;
    }
    Ok(())
}

fn clauses(query: &mut Query) -> Result<()> {
    if let Some(fetch) = query.fetch.take() {
        if fetch.with_ties || fetch.percent {
            return Err(unsupported(fetch));
        }
        let offset = match query.limit_clause.take() {
            Some(LimitClause::LimitOffset { offset, .. }) => offset,
            _ => None,
        };
        query.limit_clause = Some(LimitClause::LimitOffset {
            limit: fetch.quantity.or(expression("1")),
            offset,
            limit_by: Vec::new(),
        });
    }
    each_set(&mut query.body, &mut |set| match set {
        SetExpr::SetOperation {
            op: op @ (SetOperator::Except | SetOperator::Intersect),
            set_quantifier: SetQuantifier::All,
            ..
        } => Err(unsupported(format_args!("{op} ALL"))),
        _ => Ok(()),
    })
}

fn source(table: &mut TableFactor) -> Result<()> {
    let (name, arguments, alias) = match table {
        TableFactor::Table {
            sample: Some(_), ..
        }
        | TableFactor::Derived {
            sample: Some(_), ..
        } => return Err(unsupported("TABLESAMPLE")),
        TableFactor::UNNEST {
            alias: Some(alias),
            array_exprs,
            ..
        } if array_exprs.len() == 1 && alias.columns.is_empty() => {
            alias.columns.push(TableAliasColumnDef {
                name: alias.name.clone(),
                data_type: None,
            });
            return Ok(());
        }
        TableFactor::Table {
            name,
            args: Some(arguments),
            alias,
            ..
        } => (name, &mut arguments.args, alias),
        _ => return Ok(()),
    };
    if name
        .0
        .last()
        .and_then(|part| part.as_ident())
        .map(folded)
        .as_deref()
        != Some("generate_series")
    {
        return Ok(());
    }
    for argument in arguments {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument {
            *value = calls::with_zone("pg_series", vec![take(value)]);
        }
    }
    if let Some(alias) = alias.as_mut().filter(|alias| alias.columns.is_empty()) {
        alias.columns.push(TableAliasColumnDef {
            name: alias.name.clone(),
            data_type: None,
        });
    }
    Ok(())
}

/// What must be decided while the parts of `expr` are as they were written.
fn prepare(expr: &mut Expr) -> Result<()> {
    use BinaryOperator::*;
    let no_comparison =
        || unsupported("comparing or combining JSON, in place of the text that ->> gives,");
    // Strings, booleans and null have one spelling, so their text can be compared.
    let is_plain_json = |other: &Expr| {
        let literal = if let Expr::Cast { expr, .. } = bare(other) {
            text(expr)
        } else {
            text(other)
        }
        .unwrap_or_default();
        let parsed = Parsed::new(&literal);
        literal.is_ascii()
            && !literal.contains('\\')
            && (parsed.root().is_string() || ["true", "false", "null"].contains(&&*literal))
    };
    match expr {
        Expr::SimilarTo { .. } => return Err(unsupported("SIMILAR TO, in place of LIKE or ~,")),
        Expr::BinaryOp { left, op, right } if is_json(left) || is_json(right) => match op {
            Arrow | LongArrow | HashArrow | HashLongArrow | Question => {}
            AtArrow | ArrowAt => {
                if *op == ArrowAt {
                    std::mem::swap(left, right);
                }
                *expr = call("pg_json_contains", vec![take(left), take(right)]);
            }
            Eq | NotEq if is_plain_json(left) || is_plain_json(right) => {}
            _ => return Err(no_comparison()),
        },
        Expr::InList { expr, list, .. } if is_json(expr) && !list.iter().all(is_plain_json) => {
            return Err(no_comparison());
        }
        Expr::Between { expr, .. } if is_json(expr) => return Err(no_comparison()),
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

fn replace(expr: &mut Expr) -> ControlFlow<Error> {
    flow(replacement(expr).map(|new| *expr = new.unwrap_or_else(|| take(expr))))
}

/// What stands for `expr`, whose parts are rewritten already. `None` if it stays.
fn replacement(expr: &mut Expr) -> Result<Option<Expr>> {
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
            return Ok(Some(call(crate::query::bounded::CHECK, vec![joined])));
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
        JSON | JSONB => return Ok(value),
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
