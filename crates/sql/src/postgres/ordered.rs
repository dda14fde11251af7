//! The aggregates with `WITHIN GROUP`. Each gets its group's values as a sorted list.

use arrow::datatypes::DataType;
use runlake_store::Result;

use super::arithmetic::is_length;
use super::datum::DURATION;
use super::invocation::Call;
use super::{Datum, Interval, fault};

pub(super) fn item_type(types: &[DataType]) -> Option<DataType> {
    match types {
        [DataType::List(item), share @ ..]
            if share
                .iter()
                .all(|share| share.is_numeric() || share.is_null()) =>
        {
            Some(item.data_type().clone())
        }
        _ => None,
    }
}

/// The type of a value between two of the list's.
pub(super) fn between_type(types: &[DataType]) -> Option<DataType> {
    let item = item_type(types)?;
    if is_length(&item) {
        Some(DURATION)
    } else {
        item.is_numeric().then_some(DataType::Float64)
    }
}

fn known<'v, 'a>(arguments: &'v [Datum<'a>]) -> Vec<&'v Datum<'a>> {
    let Datum::List(values) = &arguments[0] else {
        return Vec::new();
    };
    values
        .iter()
        .filter(|value| **value != Datum::Null)
        .collect()
}

fn share(arguments: &[Datum]) -> Result<f64> {
    let share = arguments
        .get(1)
        .and_then(Datum::to_float)
        .filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| fault("22003", "a percentile must be between 0 and 1"))
}

pub(super) fn percentile_disc<'a>(arguments: &[Datum<'a>], _: &Call) -> Result<Datum<'a>> {
    let values = known(arguments);
    let place = (share(arguments)? * values.len() as f64).ceil() as usize;
    Ok(values
        .get(place.saturating_sub(1))
        .map_or(Datum::Null, |value| (*value).clone()))
}

pub(super) fn percentile_cont<'a>(arguments: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
    let values = known(arguments);
    let place = share(arguments)? * values.len().saturating_sub(1) as f64;
    let number = |place: f64| match values.get(place as usize)? {
        Datum::Interval(length) => Some(length.length() as f64),
        other => other.to_float(),
    };
    let Some((below, above)) = number(place.floor()).zip(number(place.ceil())) else {
        return Ok(Datum::Null);
    };
    let between = below + (above - below) * place.fract();
    Ok(if is_length(call.returns) {
        Datum::Interval(Interval::micros(between.round() as i64))
    } else {
        Datum::Float(between)
    })
}

/// Of values that are as common, the first.
pub(super) fn mode<'a>(arguments: &[Datum<'a>], _: &Call) -> Result<Datum<'a>> {
    let values = known(arguments);
    let commonest = values
        .chunk_by(|a, b| a == b)
        .min_by_key(|same| std::cmp::Reverse(same.len()));
    Ok(commonest.map_or(Datum::Null, |same| same[0].clone()))
}
