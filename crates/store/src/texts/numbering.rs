//! The numbers by which other tables quote documents.
//!
//! They count through the table. When rows are removed from it, the others keep their numbers, so that the tables which
//! quote those need no change.

use serde::{Deserialize, Serialize};

/// Each row at which the numbers jump, with its number. Both rise.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Numbering(Vec<(u64, u64)>);

impl Numbering {
    /// How many jumps it has.
    pub fn jumps(&self) -> usize {
        self.0.len()
    }

    /// `row` may be the one after the last.
    pub fn number_of(&self, row: u64) -> u64 {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start <= row)];
        before
            .last()
            .map_or(row, |(start, number)| number + (row - start))
    }

    pub(super) fn row_of(&self, number: u64) -> u64 {
        let before = &self.0[..self.0.partition_point(|(_, first)| *first <= number)];
        before
            .last()
            .map_or(number, |(start, first)| start + (number - first))
    }

    /// The numbering once `removed`, which are rows in order, are gone.
    pub(crate) fn without(&self, removed: &[u64]) -> Self {
        let mut starts = Vec::from_iter(self.0.iter().map(|(start, _)| *start));
        starts.extend(removed.iter().map(|row| row + 1));
        starts.sort_unstable();
        starts.dedup();
        let mut jumps = Vec::new();
        for start in starts {
            if let Err(removed_before) = removed.binary_search(&start) {
                jumps.push((start - removed_before as u64, self.number_of(start)));
            }
        }
        Self(jumps)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::Numbering;

    #[test]
    fn rows_keep_their_numbers_and_no_number_is_used_twice() {
        let mut random = StdRng::seed_from_u64(1);
        let mut numbering = Numbering::default();
        let mut numbers = Vec::new();
        let mut next = 0;
        for _ in 0..200 {
            for _ in 0..random.random_range(0..6) {
                assert_eq!(numbering.number_of(numbers.len() as u64), next);
                numbers.push(next);
                next += 1;
            }
            let removed =
                Vec::from_iter((0..numbers.len() as u64).filter(|_| random.random_bool(0.2)));
            numbering = numbering.without(&removed);
            for row in removed.iter().rev() {
                numbers.remove(*row as usize);
            }
            for (row, number) in (0..).zip(&numbers) {
                assert_eq!(
                    (numbering.number_of(row), numbering.row_of(*number)),
                    (*number, row)
                );
            }
        }
    }
}
