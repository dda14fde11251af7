use rand::prelude::*;
use serde_json::Value;

use super::*;

fn to_value(json: Json) -> Value {
    if json.is_object() {
        Value::Object(
            json.entries()
                .map(|(key, value)| (key.str().unwrap().into_owned(), to_value(value)))
                .collect(),
        )
    } else if json.is_array() {
        json.items().map(to_value).collect()
    } else {
        json.str()
            .map_or_else(|| serde_json::from_str(json.raw()).unwrap(), Value::from)
    }
}

/// serde_json is the judge of every mutation: the same verdict and the same value.
#[test]
fn agrees_with_serde_json_on_mutated_text() {
    let seed = r#"{"a": [1, -2.5e1, 0, true, false, null, {}], "é\n": "x\u00e9\ud83c\udf0a\"\\ long enough to scan", "b": {"c": []}}"#;
    let alphabet: Vec<char> = "{}[]\",:\\u0123d8.-+ \n\u{1}é!#tfn".chars().collect();
    let mut random = StdRng::seed_from_u64(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut chars: Vec<char> = seed.chars().collect();
        for _ in 0..random.random_range(0..3) {
            let at = random.random_range(0..chars.len());
            chars[at] = *alphabet.choose(&mut random).unwrap();
        }
        let text: String = chars.into_iter().collect();
        let mut nodes = Vec::new();
        let ours = parse(&text, &mut nodes)
            .ok()
            .filter(|notes| notes.repairs.is_empty() && text[notes.end..].trim().is_empty());
        let theirs = serde_json::from_str::<Value>(&text).ok();
        assert_eq!(
            ours.map(|_| to_value(Json::new(&text, &nodes))),
            theirs,
            "{text}"
        );
        if theirs.is_some() {
            assert_eq!(
                serde_json::from_str::<Value>(&minify(&text, usize::MAX)).ok(),
                theirs
            );
            accepted += 1;
        }
    }
    assert!(accepted > 5_000);
}

#[test]
fn mends_nan_and_half_a_surrogate_pair() {
    let text = r#"{"a":[NaN,-Infinity],"b":"x\ud83c \udf0a"}"#;
    let notes = parse(text, &mut Vec::new()).unwrap();
    assert_eq!(
        splice(text, &notes.repairs),
        r#"{"a":[null,null],"b":"x\ufffd \ufffd"}"#
    );
}

#[test]
fn counts_are_read_however_they_are_written() {
    let parsed = Parsed::new(r#"[67, 67.0, "67", 6.7e1, -1, 1e300, null, "many", true]"#);
    let counts: Vec<_> = parsed.root().items().map(Json::count).collect();
    assert_eq!(
        counts,
        [
            Some(67),
            Some(67),
            Some(67),
            Some(67),
            None,
            None,
            None,
            None,
            None
        ]
    );
}

#[test]
fn the_numbers_of_a_long_list_share_a_node_in_a_record() {
    let numbers = vec!["7"; 100_000].join(",");
    let text = format!(r#"{{"list":[{numbers}, -1,[2],3,"x"],"after":4}}"#);
    let mut nodes = Vec::new();
    parse_record(&text, &mut nodes).unwrap();
    let record = Json::new(&text, &nodes);
    let items = Vec::from_iter(record.get("list").items().map(Json::raw));
    assert!(
        items.len() < 70_000
            && items.join(",") == record.get("list").raw().trim_matches(['[', ']'])
    );
    assert_eq!(items[items.len() - 3..], ["[2]", "3", "\"x\""]);
    assert_eq!(record.get("after").count(), Some(4));
    assert_eq!(
        Parsed::new(&text).root().get("list").items().count(),
        100_004
    );
}

/// Escapes, runs of backslashes and damage fall on every place of a block, with the best instructions and the plainest.
#[test]
fn long_strings_agree_with_serde_json() {
    use fearless_simd::{Level, dispatch};

    let sound = [
        "a",
        "é",
        "n",
        "u",
        "some plain words",
        r"\\",
        r"\\\\\\\\",
        r#"\""#,
        r"\n",
        r"\/",
        r"\b",
        r"\u00e9",
    ];
    let damage = ["\\", "\"", "\n", "\u{1f}", r"\x", r"\é", r"\u12"];
    let mut random = StdRng::seed_from_u64(2);
    let mut accepted = 0;
    for _ in 0..10_000 {
        let length = random.random_range(1..80);
        let mut pieces: Vec<&str> = (0..length)
            .map(|_| *sound.choose(&mut random).unwrap())
            .collect();
        if random.random() {
            pieces[random.random_range(0..length)] = damage.choose(&mut random).unwrap();
        }
        let text = format!(
            r#"["{}","{}"]"#,
            pieces.concat(),
            "b".repeat(random.random_range(0..70))
        );
        let theirs = serde_json::from_str::<Value>(&text).ok();
        for level in [Level::new(), Level::baseline()] {
            let mut nodes = Vec::new();
            let notes =
                dispatch!(level, simd => parse::parse_using(simd, &text, &mut nodes, usize::MAX));
            let ours = notes.ok().map(|_| to_value(Json::new(&text, &nodes)));
            assert_eq!(ours, theirs, "{text}");
        }
        accepted += usize::from(theirs.is_some());
    }
    assert!((5_000..8_000).contains(&accepted), "{accepted}");
}

/// Keys share slots, repeat, are empty or are written with escapes.
#[test]
fn get_finds_the_first_entry_with_its_key() {
    let names = [
        "",
        "a",
        "b",
        "ab",
        "axb",
        "ayb",
        "é",
        "a\n",
        "long name",
        "type",
        "time",
    ];
    let mut random = StdRng::seed_from_u64(3);
    let mut found = 0;
    for _ in 0..2_000 {
        let mut members = Vec::new();
        for number in 0..random.random_range(0..24) {
            let mut key = Value::from(*names.choose(&mut random).unwrap()).to_string();
            if random.random_ratio(1, 4) {
                key = key.replace('a', r"\u0061");
            }
            let values = [number.to_string(), "{}".into(), r#"{"a":[{"b":0}]}"#.into()];
            members.push(format!("{key}:{}", values.choose(&mut random).unwrap()));
        }
        let text = format!("{{{}}}", members.join(","));
        let parsed = Parsed::new(&text);
        let object = parsed.root();
        assert_eq!(object.entries().count(), members.len(), "{text}");
        for name in names {
            let first = object.entries().find(|(key, _)| key.str().unwrap() == name);
            let (key, value) = first.unwrap_or_default();
            assert_eq!(object.get(name).span(), value.span(), "{name} in {text}");
            assert!(!key.get(name).exists());
            found += usize::from(value.exists());
        }
    }
    assert!((10_000..18_000).contains(&found), "{found}");
}

#[test]
fn the_start_of_readable_json_is_that_of_the_whole() {
    for inside in [
        r"plain \n",
        r"\u00e9",
        r"\ud83d\ude00 ",
        r#"\\u0041 \/ \" "#,
    ] {
        let text = format!(r#"{{ "a" : [ "{}" , 1 ] }}"#, inside.repeat(40));
        let whole = super::readable(&text, usize::MAX);
        for limit in 0..whole.len() {
            let start = super::readable(&text, limit);
            assert_eq!(
                start.as_bytes()[..=limit],
                whole.as_bytes()[..=limit],
                "{inside}"
            );
        }
    }
}
