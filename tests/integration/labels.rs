//! `runlake label`, and labels from the attributes of spans.

use crate::support::records::*;
use crate::support::*;

const TEAMS: &str =
    "SELECT coalesce(labels->>'team', '-'), count(*) FROM usage GROUP BY 1 ORDER BY 1";

/// A call for each user, in a session of its own.
fn of_users(lake: &Lake, users: &[&str]) {
    for user in users {
        let call = user.bytes().map(usize::from).sum();
        lake.write_lines(
            &format!("{user}.jsonl"),
            [claude(user, call, MORNING, 5, "text")],
        )
        .ingest(&[&format!("{user}.jsonl"), "--label", &format!("user={user}")]);
    }
}

#[test]
fn a_map_labels_old_and_future_rows_of_every_table_and_survives() {
    let lake = Lake::new();
    of_users(&lake, &["Ines", "omar", "zoe"]);
    lake.write("teams.csv", "\u{feff}Teams, July;;\r\n;;\r\nUSER;Team;Cost centre\r\n ines ;Maps;\"1,2\"\r\n\r\nOMAR;Search;\r\nlena;Maps;7\r\n;;\r\n");
    let output = lake
        .run(&["label", "--map", "teams.csv"])
        .ends(0, "not in the map: zoe (1 call)");
    assert!(!output.stderr.contains("rebuild") && !lake.run(&["usage"]).stderr.contains("rebuild"));
    of_users(&lake, &["lena"]);
    let check = |lake: &Lake| {
        for table in ["documents", "usage", "messages", "runs"] {
            assert_eq!(
                lake.csv(&TEAMS.replace("usage", table)),
                "'-,1;Maps,2;Search,1",
                "{table}"
            );
        }
    };
    check(&lake);
    assert_eq!(
        lake.json(&["usage", "--by", "cost centre"])[0]["cost centre"],
        "1,2"
    );
    lake.ok(&["rebuild"]);
    check(&lake);
    lake.ok(&["export", "--out", "out"]);
    let restored = Lake::new();
    restored.ok(&["restore", lake.path("out").to_str().unwrap()]);
    check(&restored);

    lake.write("teams.csv", "user,team\nzoe,Ads\n")
        .ok(&["label", "--map", "teams.csv"]);
    assert_eq!(lake.csv(TEAMS), "'-,3;Ads,1");
    lake.ok(&["label", "--unmap", "user"]);
    assert_eq!(lake.csv(TEAMS), "'-,4");
}

#[test]
fn maps_go_by_the_key_the_model_and_each_other() {
    let lake = Lake::new();
    of_users(&lake, &["ines", "zoe"]);
    for map in [
        "key\tteam\nines\tmaps",
        "team,area\nmaps,north",
        "Model,vendor\nClaude-Sonnet-4-5,anthropic",
    ] {
        lake.write("map.csv", map)
            .ok(&["label", "--map", "map.csv"]);
    }
    assert_eq!(
        lake.csv("SELECT labels->>'area', labels->>'vendor' FROM usage ORDER BY key"),
        "north,anthropic;,anthropic"
    );
}

#[test]
fn a_map_that_cannot_be_taken_says_why() {
    let lake = Lake::new();
    of_users(&lake, &["ines"]);
    let files: [(&[u8], &str); 5] = [
        (b"usr,team\nines,maps", "did you mean `user`"),
        (b"user,team\nines,maps\nINES,search", "line 3"),
        (b"user,team\nj\xfcrgen,maps", "CSV UTF-8"),
        (b"user\nines", "two or more columns"),
        (b"", "empty"),
    ];
    for (content, cause) in files {
        lake.write("map.csv", content)
            .run(&["label", "--map", "map.csv"])
            .ends(1, cause);
    }
}

#[test]
fn a_mistyped_label_is_mended_and_wins_over_maps_and_other_sources() {
    let lake = Lake::new();
    let id = "chatcmpl-0123456789abcdefghij";
    lake.write_lines("a.jsonl", [chat(id, "gpt-4o", MORNING, 100, 10)])
        .ingest(&["a.jsonl", "--label", "team=serach", "--label", "env=dev"]);
    let seen = json!({"gen_ai.request.model": "gpt-4o", "gen_ai.response.id": id, "gen_ai.usage.input_tokens": 100});
    lake.write_lines("b.jsonl", [span("a1", "", seen)])
        .ingest(&["b.jsonl", "--label", "team=other", "--label", "env=dev"]);
    lake.write("map.csv", "model,team\ngpt-4o,mapped")
        .ok(&["label", "--map", "map.csv"]);
    assert_eq!(
        lake.json(&[
            "label",
            "team=search",
            "env=",
            "--where",
            "labels->>'team' = 'serach'"
        ])["documents"],
        1
    );
    lake.ok(&["rebuild"]);
    lake.ok(&["export", "--out", "out"]);
    for lake in [
        &lake,
        &Lake::with(&[&lake.path("out").display().to_string()]),
    ] {
        assert_eq!(
            lake.rows("SELECT labels FROM usage")[0]["labels"],
            r#"{"team":"search"}"#
        );
        assert_eq!(
            lake.csv("SELECT count(*) FROM documents WHERE given LIKE '%serach%'"),
            "0"
        );
    }
    lake.run(&["label", "team=x"]).ends(2, "--where");
}

#[test]
fn attributes_are_labels_that_pass_down_the_trace() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[labels]\nteam = '/resource/attributes/team'\ncustomer = '/attributes/app.customer'",
    );
    let mut root = span("a1", "", json!({"app.customer": "acme"}));
    root["resourceSpans"][0]["resource"] =
        json!({"attributes": attributes(&json!({"team": "maps"}))});
    let call = span(
        "a3",
        "a2",
        json!({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100}),
    );
    lake.write_lines("call.jsonl", [call, span("a2", "a1", json!({}))])
        .ingest(&["call.jsonl"]);
    lake.write_lines("root.jsonl", [root])
        .ingest(&["root.jsonl", "--no-text"]);
    lake.ok(&["rebuild"]);
    assert_eq!(
        lake.rows("SELECT labels FROM usage")[0]["labels"],
        r#"{"customer":"acme","team":"maps"}"#
    );
    let read = "SELECT max(attribute(body, 'team')), max(attribute(body, 'gen_ai.usage.input_tokens')::int), max(attribute(body, 'none')) FROM documents";
    assert_eq!(lake.csv(read), "maps,100,");
}

#[test]
fn a_new_map_says_what_it_drops_of_the_old_one() {
    let lake = Lake::new();
    of_users(&lake, &["ines"]);
    lake.write(
        "teams.csv",
        "user,team,site\nines,Maps,Oslo\nomar,Search,Rome\nzoe,Maps,Oslo\n",
    );
    assert_eq!(lake.run(&["label", "--map", "teams.csv"]).stderr, "");
    lake.write("teams.csv", "user,team\nInes,Search\n")
        .run(&["label", "--map", "teams.csv"])
        .ends(0, "dropped 2 values of it (omar, zoe)")
        .ends(0, "also gave site");
}
