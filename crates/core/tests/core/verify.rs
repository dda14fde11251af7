//! What `verify` finds in a store whose files are each intact.

use runlake_core::ops::verify::verify;
use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

/// What `verify` says once the last file of `table` is no longer listed.
fn without_last(table: Table) -> String {
    let lake = Lake::of([claude("s", 1, MORNING, 5, "one")]);
    lake.add("more.jsonl", [claude("s", 2, MORNING, 5, "two")]);
    verify(&lake.store).unwrap();
    lose_last_file(&lake.store, table);
    let problems = verify(&lake.store).unwrap_err().to_string();
    lake.rebuild();
    assert_eq!(lake.totals(), (2, 210));
    problems
}

#[test]
fn a_gap_in_the_index_is_found_and_mended() {
    assert!(without_last(Table::Index).contains("the index lacks rows of"));
}

#[test]
fn a_run_whose_totals_are_not_its_calls_is_found_and_mended() {
    assert!(without_last(Table::Usage).contains(r#"the totals of the claude_code run "s""#));
}
