//! The reasons for the difference between the two sides of one day and model.

use super::factor::Factor;
use super::line::HALF_A_CENT;
use super::sides::Pair;

/// For each, its column and its words.
pub(super) const REASONS: [(&str, &str); 6] = [
    ("unseen_usd", "tokens that runlake never saw"),
    ("rate_usd", "another rate"),
    ("not_tokens_usd", "charges that are not tokens"),
    ("flagged_usd", "flagged or unpriced calls"),
    ("not_billed_usd", "calls that the bill lacks"),
    ("unexplained_usd", "rounding, or cannot be told"),
];

/// Billionths of a dollar for each of the [`REASONS`], which add up to the difference. `has_charges` if the bill lists
/// other charges apart from tokens.
pub(super) fn split(
    Pair { billed, ours }: &Pair,
    factor: Option<&Factor>,
    has_charges: bool,
) -> [i128; 6] {
    if billed.lines == 0 && ours.cost >= HALF_A_CENT {
        return [0, 0, 0, 0, -ours.cost, 0];
    }
    let our_tokens = if has_charges {
        ours.for_tokens()
    } else {
        ours.cost
    };
    let not_tokens = billed.for_other - (ours.cost - our_tokens);
    let rate = factor.map_or(0, |factor| {
        ((factor.of_ours - 1.0) * our_tokens as f64).round() as i128
    });
    let mut rest = billed.for_tokens - our_tokens - rate;
    let is_in_cents = billed.for_tokens % (2 * HALF_A_CENT) == 0;
    let rounding = if is_in_cents {
        HALF_A_CENT * billed.lines.max(1) as i128
    } else {
        our_tokens / 2_000
    };
    if ours.calls > 0 && (ours.unpriced == 0 || billed.lines == 0) && rest.abs() <= rounding {
        return [0, rate, not_tokens, 0, 0, rest];
    }

    // A flag can account for no more than its calls cost, and an unpriced call for no more than the dearest other.
    let flagged = if rest < 0 {
        rest.max(-ours.may_be_high)
    } else if ours.calls > 0 && ours.unpriced == ours.calls {
        rest
    } else {
        rest.min(ours.may_be_low + i128::from(ours.unpriced) * ours.dearest)
    };
    rest -= flagged;
    // Without a factor, a difference could be of rates as well as of tokens.
    if factor.is_none() && ours.calls > 0 && billed.for_tokens != 0 {
        [0, rate, not_tokens, flagged, 0, rest]
    } else {
        [rest.max(0), rate, not_tokens, flagged, rest.min(0), 0]
    }
}
