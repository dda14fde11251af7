use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use runlake_json::json::Parsed;

use super::cut::Cut;
use super::pieces::fill_text;

/// The length of what is left of each of `texts` once it quotes `body`, which it is seen to come back from.
fn stored_lengths(body: &str, texts: &[&str]) -> Vec<usize> {
    let parsed = Parsed::new(body);
    let mut cut = Cut::new(body, parsed.root(), 0);
    let matches = Vec::from_iter(texts.iter().map(|text| cut.find(text, 0)));
    assert!(
        cut.pieces
            .windows(2)
            .all(|pair| pair[0].end <= pair[1].start),
        "{body}"
    );
    let stored = |(text, matches): (&&str, super::search::Matches)| {
        let (own, quotes) = cut.quote(text, &matches);
        let mut whole = String::new();
        let piece = |number: usize| Some(&body[cut.pieces[number].clone()]);
        fill_text(&own, &quotes, piece, &mut whole).unwrap();
        assert_eq!(whole, **text, "{body}");
        own.len()
    };
    texts.iter().zip(matches).map(stored).collect()
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

/// As Python writes a string.
fn in_ascii(text: &str) -> String {
    let unit = |unit: u16| match char::from_u32(unit.into()).filter(char::is_ascii) {
        Some(character) => character.to_string(),
        None => format!("\\u{unit:04x}"),
    };
    quoted(text).encode_utf16().map(unit).collect()
}

#[test]
fn a_text_is_quoted_however_its_producer_escapes_it() {
    let texts = [
        "Say \"why\",\n\tthen C:\\stop \u{1}. ",
        "潮汐表を見せて。\n",
        "Voilà la marée 🌊 ",
    ];
    for text in texts.map(|text| text.repeat(40)) {
        let spellings = [quoted, in_ascii];
        let twice = spellings
            .iter()
            .flat_map(|inner| spellings.map(|outer| outer(&inner(&text))));
        for body in twice.chain(spellings.map(|once| once(&text))) {
            assert!(stored_lengths(&body, &[&text])[0] < 80, "{body}");
        }
    }
}

#[test]
fn a_history_has_the_same_pieces_however_long_it_grows() {
    let message = |number| {
        format!(
            r#"{{"role":"user","parts":[{{"type":"text","content":"{}"}}]}}"#,
            format!("Tide {number}. ").repeat(9)
        )
    };
    let pieces = |messages: usize| {
        let body = quoted(&format!(
            "[{}]",
            Vec::from_iter((0..messages).map(message)).join(",")
        ));
        let cut = Cut::new(&body, Parsed::new(&body).root(), 0);
        Vec::from_iter(
            cut.pieces
                .iter()
                .map(|piece| body[piece.clone()].to_owned()),
        )
    };
    assert_eq!(pieces(3).len(), 3);
    assert_eq!(pieces(3), pieces(5)[..3]);
}

#[test]
fn any_text_comes_back_byte_for_byte() {
    let words = [
        "the tide is rising ",
        "\"",
        "\\",
        "\n",
        "\0",
        "é",
        "🌊",
        "/",
        "<",
        "n",
        "u00e9",
        " ",
        "},{",
        "}]",
    ];
    let mut chance = StdRng::seed_from_u64(7);
    let mut saved = 0;
    for _ in 0..2_000 {
        let length = chance.random_range(0..90);
        let parts = Vec::from_iter((0..length).map(|_| *words.choose(&mut chance).unwrap()));
        let mut values = Vec::new();
        for some in parts.chunks(chance.random_range(5..60)).rev() {
            let text = some.concat();
            values.push(match chance.random_range(0..4) {
                0 => quoted(&text).replace('/', "\\/").replace('<', "\\u003c"),
                1 => in_ascii(&text),
                2 => quoted(&format!("[{{\"text\":{}}}]", in_ascii(&text))),
                _ => format!("{{\"text\":{}}}", quoted(&text)),
            });
        }
        let text = parts.concat();
        let spelled = values.first().cloned().unwrap_or_default();
        let start = &text[..text.floor_char_boundary(40)];
        let stored = stored_lengths(
            &format!("[{}]", values.join(",")),
            &[start, &spelled, &text],
        );
        saved += text.len() - stored[2];
    }
    assert!(saved > 20_000, "{saved}");
}
