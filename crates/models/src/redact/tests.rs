use rand::prelude::*;
use serde_json::json;

use super::*;
use crate::json::Parsed;

fn apply(rules: &FieldOverrides, text: &str) -> String {
    rules
        .apply(Parsed::new(text).root(), &mut BTreeSet::new())
        .map_or(text.into(), |(text, _)| text)
}

#[test]
fn credentials_go_wherever_they_are() {
    let records = [
        r#"{"api_key": "S3CRET"}"#,
        r#"{"a":[{"headers":{"X-Api-Key":"S3CRET","Proxy-Authorization":["S3CRET"]}}]}"#,
        r#"{"env":{"GITHUB_TOKEN":"S3CRET-0123456789","DB_PASSWORD":"S3CRET","AUTHORIZATION":"S3CRET"}}"#,
        r#"{"base_url":"https://user:S3CRET@host/v1","dsn":"redis:\/\/:S3C@RET@host"}"#,
        r#"{"url":"https://host/v1?alt=sse&key=S3CRET-0123"}"#,
        r#"{"attributes":[{"key":"http.request.header.authorization","value":{"stringValue":"S3CRET"}}]}"#,
        r#"{"parameters":"{\"model\": \"m\", \"api_key\": \"S3CRET\"}"}"#,
    ];
    for record in records {
        let clean = apply(&FieldOverrides::new(), record);
        assert!(
            !clean.contains("S3C") && !clean.contains("RET@") && clean.contains(MARKER),
            "{clean}"
        );
        serde_json::from_str::<serde_json::Value>(&clean).unwrap();
        let (broken, _) =
            FieldOverrides::new().apply_to_broken(&record.as_bytes()[..record.len() - 1]);
        assert!(
            !String::from_utf8(broken).unwrap().contains("S3C"),
            "{record}"
        );
    }
}

#[test]
fn counts_schemas_and_prose_stay() {
    let record = r#"{"max_tokens":5,"input_tokens":"7","token":"10 container","eos_token":"<|endoftext|>","api_key":null,
            "text":"my password: hunter2 at https://host:80/a@b","properties":{"password":{"type":"string"}},"key":"k"}"#;
    assert_eq!(apply(&FieldOverrides::new(), record), record);
}

#[test]
fn rules_keep_and_drop() {
    let record = r#"{"a":1, "b":{"a":2,"password":"p"}, "c":[{"d":1,"e":2}]}"#;
    let with = |rules: &[(&str, bool)]| apply(&rules.iter().copied().collect(), record);
    assert_eq!(
        with(&[("a", false), ("password", true)]),
        r#"{"b":{"password":"p"}, "c":[{"d":1,"e":2}]}"#
    );
    assert_eq!(
        with(&[("/b", false), ("/c/*/e", false)]),
        r#"{"a":1, "c":[{"d":1}]}"#
    );
    assert_eq!(with(&[("a", false), ("b", false), ("c", false)]), "{}");
    assert_eq!(with(&[("b", false), ("c", false)]), r#"{"a":1}"#);
    let (broken, _) = FieldOverrides::new()
        .drop("prompt")
        .apply_to_broken(br#"{"a":1,"prompt":"private"#);
    assert_eq!(broken, br#"{"a":1,""#);
}

/// Made-up credentials are built here, so that none lies in the repository.
fn made_up(length: usize, seed: u64) -> String {
    StdRng::seed_from_u64(seed)
        .sample_iter(rand::distr::Alphanumeric)
        .take(length)
        .map(char::from)
        .collect()
}

/// Texts that each hold `secret`, or enough of it to be recognised.
fn pasted(secret: &str) -> Vec<String> {
    let short = &secret[..20];
    let mut texts: Vec<String> = [
        "sk-",
        "sk-proj-",
        "sk-ant-api03-",
        "gsk_",
        "hf_",
        "AIza",
        "ya29.",
        "ghp_",
        "github_pat_",
        "xoxb-12345-",
        "Bearer ",
    ]
    .map(|start| format!("use {start}{secret} please"))
    .into();
    texts.extend([
        format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ4In0.{secret}"),
        format!(
            "-----BEGIN RSA PRIVATE {0}-----\n{secret}\n{secret}==\n-----END RSA PRIVATE {0}-----",
            "KEY"
        ),
        format!("export PATH=/bin\nAZURE_OPENAI_KEY={short}\n"),
        format!("aws_secret_access_key = {secret}"),
        format!("curl -H \"X-Api-Key: {short}\" host"),
        format!("Authorization: Basic {short}=="),
        format!("Server=db;User Id=sa;Password={short}!;"),
        format!("Headers({{'authorization': 'Bearer {short}', 'accept': '*/*'}})"),
        format!("[(b'x-api-key', b'{short}')]"),
        format!("OpenAI(api_key=\"{short}\")"),
        format!("os.environ['SLACK_TOKEN'] = '{short}'"),
        format!("https://{secret}@github.com/harbor/tides"),
        format!("https://bucket.host/a?X-Amz-Date=1&X-Amz-Signature={secret}"),
        format!("https://hooks.slack.com/services/T0/B0/{secret}"),
        format!("{:#}", json!({"outer": {"password": short}})),
    ]);
    texts
}

#[test]
fn credentials_in_text_go_at_any_depth_of_escapes() {
    for seed in 0..20 {
        let secret = made_up(40, seed);
        for text in pasted(&secret) {
            let mut record = json!({ "prompt": text }).to_string();
            for _ in 0..3 {
                let clean = apply(&FieldOverrides::new(), &record);
                assert!(!clean.contains(&secret[4..16]), "{clean}");
                serde_json::from_str::<serde_json::Value>(&clean).unwrap();
                assert_eq!(apply(&FieldOverrides::new(), &clean), clean);
                let (broken, _) = FieldOverrides::new().apply_to_broken(&record.as_bytes()[1..]);
                assert!(
                    !String::from_utf8(broken).unwrap().contains(&secret[4..16]),
                    "{record}"
                );
                record = json!({ "log": format!("sent {record}") }).to_string();
            }
        }
    }
    let id = format!("AK{}{}", "IA", made_up(16, 1).to_uppercase());
    assert_eq!(
        apply(&FieldOverrides::new(), &json!([id]).to_string()),
        r#"["[REDACTED]"]"#
    );
}

#[test]
fn everything_under_a_credentials_name_is_one() {
    let records = [
        json!({"credentials": {"user": "S3C", "keys": [{"password": "S3C"}]}}),
        json!({"headers": [["accept", "*/*"], ["x-api-key", "S3C"]]}),
        json!({"connection-string": "S3C", "AZURE_OPENAI_KEY": "S3C-0123456789"}),
        json!({"configuration": format!("\n{:#}", json!([{"api_key": "S3C"}]))}),
    ];
    for (record, count) in records.iter().zip([2, 1, 2, 1]) {
        let (clean, replaced) = FieldOverrides::new()
            .apply(
                Parsed::new(&record.to_string()).root(),
                &mut BTreeSet::new(),
            )
            .unwrap();
        assert!(
            !clean.contains("S3C") && replaced == count,
            "{replaced} in {clean}"
        );
    }
}

#[test]
fn ids_hashes_and_code_stay() {
    let texts = [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, msg_01uEs8x9sG6749dZKcqkChpE",
        "api_key = os.environ['OPENAI_API_KEY']; token = get_token(user2)",
        "the task-0123456789abcdef0123456789 is risk-free; see sk-learn-pipelines-and-estimators",
        "def login(password: str, secret: Ed25519PrivateKey): connect(password=password, secret=self.oauth2_secret)",
        "Authorization: Bearer $TOKEN, or Bearer <your-token-here>; DB_PASSWORD=${DB_PASSWORD}",
        "cache_key=3f524cdc07a14d7ca220, max_tokens=128000, ssh://git@github.com/harbor/tides",
    ];
    let record = json!({"texts": texts, "required": ["password", "user"], "prompt_cache_key": "3f524cdc07a14d7ca220"}).to_string();
    assert_eq!(apply(&FieldOverrides::new(), &record), record);
}

#[test]
fn whatever_is_replaced_the_record_stays_valid() {
    let secret = made_up(40, 1);
    let pieces = [
        "\\", "\"", "'", "\n", "\r", "é", "/", " ", "=", ": ", "@", "n", "pm_", "sk-", "Password",
        "api_key", "://", "a:", "?sig=", "Bearer ", "{", "}", "[", "]", &secret,
    ];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..5_000 {
        let text: String = (0..10)
            .map(|_| *pieces.choose(&mut random).unwrap())
            .collect();
        let record = json!({"text": text, "inner": json!([text]).to_string()})
            .to_string()
            .replace('é', "\\u00e9");
        let clean = apply(&FieldOverrides::new(), &record);
        assert!(
            serde_json::from_str::<serde_json::Value>(&clean).is_ok(),
            "{record} became {clean}"
        );
    }
}
