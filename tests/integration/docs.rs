//! The docs and the help say what the program does.

use crate::support::*;

#[test]
fn the_table_reference_is_current() {
    assert!(
        Lake::new().ok(&["tables"]) == read(project("docs/tables.md")),
        "run `runlake tables > docs/tables.md`"
    );
}

#[test]
fn the_readme_shows_the_real_table() {
    let table = Lake::new().ok(&["usage", "--from", &project("sample_data")]);
    assert!(read(project("README.md")).contains(&table), "{table}");
}

#[test]
fn the_settings_in_the_docs_are_valid() {
    let page = read(project("docs/settings.md"));
    let examples: Vec<&str> = page
        .split("```toml")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(examples.len() >= 4);
    for example in examples {
        Lake::new()
            .write("store/settings.toml", example)
            .ingest(&[&project("sample_data/json")]);
    }
}

#[test]
fn every_command_has_an_example_and_completes() {
    let lake = Lake::new();
    let help = lake.ok(&["--help"]);
    let completions = lake.ok(&["completions", "bash"]);
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .split("\n  help")
        .next()
        .unwrap();
    let commands: Vec<&str> = listed
        .lines()
        .filter_map(|line| line[2..].split(' ').next())
        .filter(|name| !name.is_empty())
        .collect();
    assert!(commands.len() >= 15);
    for command in commands {
        let example = lake
            .ok(&[command, "--help"])
            .split("Example")
            .nth(1)
            .map(String::from);
        assert!(
            example.is_some_and(|text| text.contains(&format!("runlake {command}"))),
            "{command}"
        );
        assert!(completions.contains(command));
    }
}

#[test]
fn the_page_on_exports_lists_the_columns_that_hold_text() {
    let list = runlake_store::schema::text_column_list();
    assert!(read(project("docs/export.md")).contains(&list), "{list}");
}

/// Pruning removes all text, so the columns that it changes are those that held some.
#[test]
fn no_other_column_holds_text() {
    let lake = Lake::new();
    let logs = [
        "sample_data",
        "tests/fixtures/corpus",
        "tests/fixtures/captures",
        "tests/fixtures/cases",
    ]
    .map(project);
    lake.run(&[&["ingest"], &strs(&logs)[..]].concat())
        .ends(3, "");
    let before = lake.tables();
    lake.ok(&["prune", "--where", "true", "--yes"]);
    lake.ok(&["prune", "--older-than", "2999-01-01", "--yes"]);
    let mut changed = Vec::new();
    for (table, rows) in lake.tables() {
        for column in rows[0].as_object().unwrap().keys() {
            let values =
                |rows: &[Value]| sorted(rows.iter().map(|row| row[column].clone()).collect());
            if values(&rows) != values(&before[table])
                && !["pruned_at", "residue"].contains(&&**column)
            {
                changed.push(format!("`{table}.{column}`"));
            }
        }
    }
    let list = runlake_store::schema::text_column_list();
    assert!(changed.contains(&"`runs.error`".into()), "{changed:?}");
    changed.retain(|column| !list.contains(column));
    assert_eq!(changed, [""; 0]);
}
