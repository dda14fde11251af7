//! Several files or pages as one bill: what is there twice, and what is missing.

use std::collections::BTreeSet;

use chrono::NaiveDate;

use super::bill::Bill;
use super::line::{HALF_A_CENT, Line};

/// Takes out the days that an earlier bill has too. Returns what there is to say of them all.
pub(super) fn join(bills: &mut [Bill]) -> Vec<String> {
    let mut notes = Vec::new();
    for place in 0..bills.len() {
        let (earlier, [bill, later @ ..]) = bills.split_at_mut(place) else {
            break;
        };
        let file = bill.file.clone();
        notes.extend(bill.notes.iter().map(|note| format!("{file}: {note}")));
        let kind = (bill.provider, bill.is_usage_report);
        let is_alike = |other: &&Bill| (other.provider, other.is_usage_report) == kind;

        let last = bill.days.1;
        let others = || earlier.iter().chain(later.iter()).filter(is_alike);
        let next_start = others()
            .filter(|other| other.days.0 >= last && other.days != bill.days)
            .map(|other| other.days.0)
            .min();
        let is_continued = next_start.is_some_and(|start| Some(start) <= last.succ_opt())
            || others().any(|other| other.days == bill.days && !other.has_more);
        if bill.has_more && !is_continued {
            notes.push(format!("{file} is one page of several, and the page after {last} is missing; fetch it with `next_page`, and name its file too"));
        }

        for other in earlier.iter().filter(is_alike) {
            let shared = &days(bill) & &days(other);
            let (copied, differing): (BTreeSet<_>, BTreeSet<_>) = shared
                .into_iter()
                .partition(|day| is_copy(bill, other, *day));
            if let Some(first) = copied.first() {
                notes.push(format!(
                    "{file} repeats days of {}, such as {first}; those count once",
                    other.file
                ));
            }
            // Two files that do not say whose they are may be of two providers.
            let shares_model = |day: &&NaiveDate| {
                bill.provider.is_some()
                    || lines_of(bill, **day)
                        .any(|own| lines_of(other, **day).any(|line| line.model == own.model))
            };
            if let Some(first) = differing.iter().find(shares_model) {
                notes.push(format!("{file} and {} both bill {first}, with other lines; they are added up, as those of two accounts", other.file));
            }
            bill.lines.retain(|line| !copied.contains(&line.day));
        }
    }
    notes
}

fn days(bill: &Bill) -> BTreeSet<NaiveDate> {
    bill.lines.iter().map(|line| line.day).collect()
}

fn lines_of(bill: &Bill, day: NaiveDate) -> impl Iterator<Item = &Line> {
    bill.lines.iter().filter(move |line| line.day == day)
}

/// A provider's API and its console spell the same day's lines differently, and the console rounds each to the cent.
fn is_copy(bill: &Bill, other: &Bill, day: NaiveDate) -> bool {
    if lines_of(bill, day).eq(lines_of(other, day)) {
        return true;
    }
    let sum = |bill| {
        lines_of(bill, day)
            .filter_map(|line| line.amount)
            .sum::<i128>()
    };
    let lines = lines_of(bill, day)
        .count()
        .max(lines_of(other, day).count());
    let is_respelled =
        bill.provider.is_some() && bill.is_json != other.is_json && !bill.is_usage_report;
    is_respelled && (sum(bill) - sum(other)).abs() <= HALF_A_CENT * lines as i128
}
