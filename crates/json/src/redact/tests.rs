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
        let (broken, _) = FieldOverrides::new()
            .apply_to_broken(&record.as_bytes()[..record.len() - 1], Rules::Current);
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
        .apply_to_broken(br#"{"a":1,"prompt":"private"#, Rules::Current);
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
                let (broken, _) =
                    FieldOverrides::new().apply_to_broken(&record.as_bytes()[1..], Rules::Current);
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
        "\\",
        "\"",
        "'",
        "\n",
        "\r",
        "é",
        "/",
        " ",
        "=",
        ": ",
        "@",
        "n",
        "pm_",
        "sk-",
        "Password",
        "api_key",
        "://",
        "a:",
        "?sig=",
        "Bearer ",
        "{",
        "}",
        "[",
        "]",
        "curl -u a:",
        "mysql -p",
        "--password",
        "DB_PASS",
        "api_keys",
        ",",
        "IDENTIFIED BY ",
        "echo ",
        " | sudo -S",
        ":\n- ",
        ">",
        "<",
        &secret,
    ];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..20_000 {
        let text: String = (0..10)
            .map(|_| *pieces.choose(&mut random).unwrap())
            .collect();
        let record = json!({"text": text, "inner": json!([text]).to_string(), "list": Vec::from_iter(text.split(' '))})
            .to_string()
            .replace('é', "\\u00e9");
        let clean = apply(&FieldOverrides::new(), &record);
        assert!(
            serde_json::from_str::<serde_json::Value>(&clean).is_ok(),
            "{record} became {clean}"
        );
    }
}

/// `text` in a record, in JSON inside a string, and in JSON inside that.
fn at_each_depth(value: serde_json::Value) -> Vec<String> {
    let mut records = vec![json!({ "command": value }).to_string()];
    for depth in 0..2 {
        records.push(json!({ "log": format!("sent {}", records[depth]) }).to_string());
    }
    records.push(json!({ "arguments": records[0] }).to_string());
    records
}

#[test]
fn a_command_loses_its_password_and_nothing_else() {
    let lines = [
        "psql --password @ -h db",
        "tool login --password=@ && ls",
        "tool --db-password '@' run",
        "tool -password \"@\"",
        "tool --api-key @ --verbose",
        "tool --pass @",
        "curl -u ana:@ https://host/a",
        "curl -H 'Accept: a; b' \\\n  -fsSLu \"ana:@\" host",
        "/usr/bin/curl --user=ana:@ host; ls",
        "mysql -u root -p@ shop",
        "mysqldump -e \"select 1; select 2\" -p'@' shop",
        "sshpass -p @ ssh -p 2222 host",
        "redis-cli -h cache -a @ ping",
        "docker login -u ana -p @ registry",
        "mongosh -u ana -p @",
        "sqlcmd -S db -P @",
        "twine upload -u ana -p @ dist/a.whl",
        "redis-server --requirepass @",
        "echo @ | docker login -u ana --password-stdin",
        "cd /; echo -n \"@\" | sudo -S true",
        "DB_PW=@ ./run",
        "ENV DB_PASSWORD @\nRUN true",
        "DB_PASS=@ ./run",
        "export MYSQL_PWD='@'",
        "PGPASSWORD=\"@\" psql",
        "CREATE USER ana IDENTIFIED BY '@';",
        "ALTER ROLE ana PASSWORD '@';",
        "subprocess.run(['mysql', '-u', 'root', '-p@'])",
    ];
    let lists = [
        json!(["mysql", "-u", "root", "-p@", "shop"]),
        json!(["tool", "--password", "@", "run"]),
        json!(["curl", "-s", "-u", "ana:@", "host"]),
        json!(["docker", "login", "-p", "@", "--password", "@"]),
        json!(["bash", "-lc", "tool --api-key @"]),
    ];
    let commands = lines.into_iter().map(|line| json!(line)).chain(lists);
    for record in commands.flat_map(at_each_depth) {
        for secret in ["swordfish", "hunter2x", "Tr0ub4dor", &made_up(32, 3)] {
            let clean = apply(&FieldOverrides::new(), &record.replace('@', secret));
            assert_eq!(clean, record.replace('@', MARKER));
            assert_eq!(apply(&FieldOverrides::new(), &clean), clean);
        }
    }
    for (line, secret) in [
        ("mysql -p'@' shop", "two words & more"),
        ("tool --password @ run", "p\\u00e4ss!w\u{f6}rd"),
        ("aws configure set aws_secret_access_key @", &made_up(40, 4)),
        ("tool --token @", &made_up(24, 5)),
        ("DB_PASS='@' ./run", "$ummer2026!"),
        ("curl -u @: https://host", &made_up(24, 5)),
        ("SECRET_KEY_BASE=@", &made_up(24, 5)),
        (
            "HTTP_AUTHORIZATION=@ GH_AUTH_TOKEN=@ BASIC_AUTH_PASSWORD=@",
            &made_up(24, 5),
        ),
        ("PASS=@ REDISCLI_AUTH=@", &made_up(24, 5)),
        ("machine host login ana password @", &made_up(24, 5)),
        ("git config github.token @", &made_up(24, 5)),
        ("const API_KEY: &str = \"@\";", &made_up(24, 5)),
        ("api_key: str = '@'", &made_up(24, 5)),
        ("<password>@</password>", &made_up(24, 5)),
        ("- name: DB_PASSWORD\n  value: \"@\"\n", &made_up(24, 5)),
    ] {
        let record = json!({ "command": line }).to_string();
        let clean = apply(&FieldOverrides::new(), &record.replace('@', secret));
        assert_eq!(clean, record.replace('@', MARKER));
    }
}

#[test]
fn every_item_under_a_plural_name_goes() {
    let values = [
        json!({"api_keys": ["@", "@"], "access_tokens": {"ci": "@"}, "db_pass": "@"}),
        json!("api_keys = ['@', '@']"),
        json!("API_KEYS=@,@ ./run"),
        json!("api_keys:\n  - @\n  - @\nhosts:\n  - db1a2b3c4d5e6f"),
        json!("api_keys:\r\n- \"@\"\r\n- \"@\""),
        json!("DB_PASS=@ DB_HOST=localhost1, PORT=5432"),
        json!("credentials=@,model=gpt-4o-2024-08-06, size=1024x1024"),
    ];
    for value in values {
        let record = json!({ "config": value }).to_string();
        let clean = apply(
            &FieldOverrides::new(),
            &record.replace('@', &made_up(20, 6)),
        );
        assert_eq!(clean, record.replace('@', MARKER));
    }
}

#[test]
fn commands_without_a_password_stay() {
    let values = [
        json!("mysql -u root -p shop; mkdir -pv out"),
        json!("mysql shop; mkdir -pvv out"),
        json!("mysql shop\nmkdir -pvv out"),
        json!("find /var/lib/mysql -print"),
        json!("docker run --name mongo -p 27017:27017 mongo"),
        json!("curl -u \"$USER:$TOKEN\" host | docker run -u root:root image"),
        json!("curl -u ana host"),
        json!("parser.add_argument(\"--api-key\", default=None)"),
        json!("PASS=0; PASS=$((PASS+1)); USE_AUTH=true; export GH_AUTH_TOKEN=$1"),
        json!("tests pass 9fceb02d0ae598e95dc970b74767f19372d61af8"),
        json!("sshpass -e ssh -p 2222 host"),
        json!("adduser --disabled-password appuser; mysql --skip-password shop"),
        json!("grep -rn -- --password src/; error: --password requires an argument"),
        json!("echo \"$TOKEN\" | docker login --password-stdin"),
        json!("echo starting; cat key | docker login --password-stdin"),
        json!("tool <password>a1b2c3d4e5 words; secrets:\n  - db_password"),
        json!("fix the login page, then mkdir -p src/pages"),
        json!("pytest tests/login -p no:cacheprovider"),
        json!("pass the --password flag, or --api-key YOUR_API_KEY, or --password <value>"),
        json!("  --password string   Password\n  --token    authentication1234"),
        json!("docker login --password-stdin < file; psql --no-password shop"),
        json!("ssh --private-key deploy.pem; docker build --secret id=npm,src=.npmrc"),
        json!("FIRST_PASS=true TESTS_PASS=1234 BYPASS=proxy1 PWD=/home/ana DB_PASS=$DB_PASS"),
        json!("DB_PASS=os.getenv('DB_PASS')"),
        json!(["+ run mysql", "-print(total)"]),
        json!({"pass": "all 12 checks", "first_pass": "draft 1", "api_tokens": "67", "keys": ["a1b2c3d4e5f6"]}),
    ];
    for record in values.into_iter().flat_map(at_each_depth) {
        assert_eq!(apply(&FieldOverrides::new(), &record), record);
    }
}

#[test]
fn encoded_data_that_holds_the_start_of_a_key_comes_back_whole() {
    let mut random = StdRng::seed_from_u64(1);
    let standard = ["/ABSK", "+ABSK", "/AIza", "+AKIA0123456789ABCDEF/"];
    let for_urls = ["sk-", "hf_", "gsk_", "xoxb-", "AIza", "ABSK"];
    for (starts, signs) in [(&standard[..], "+/"), (&for_urls[..], "-_")] {
        let digits = Vec::from_iter(
            ('A'..='Z')
                .chain('a'..='z')
                .chain('0'..='9')
                .chain(signs.chars()),
        );
        for start in starts {
            for place in [0, 1, 20, 76, 760, 1_444, 1_460] {
                let mut data: String = (0..1_520)
                    .map(|_| digits.choose(&mut random).unwrap())
                    .collect();
                data.replace_range(place..place + start.len(), start);
                let lines = Vec::from_iter(
                    data.as_bytes()
                        .chunks(76)
                        .map(|line| str::from_utf8(line).unwrap()),
                );
                let texts = [
                    format!("data:image/png;base64,{data}"),
                    lines.join("\n"),
                    lines.join("\r\n"),
                ];
                for record in texts
                    .into_iter()
                    .flat_map(|text| at_each_depth(json!(text)))
                {
                    let escaped = [("/", "\\/"), ("+", "\\u002B"), ("+", "+")];
                    for record in escaped.map(|(sign, escape)| record.replace(sign, escape)) {
                        assert_eq!(apply(&FieldOverrides::new(), &record), record);
                    }
                }
            }
        }
    }
}

#[test]
fn a_key_beside_a_path_or_other_keys_is_no_encoded_data() {
    let key = |start: &str, length, seed| format!("{start}{}", made_up(length, seed));
    let texts = [
        format!(
            "https://maps.host/api/v1/projects/harbor-tides/keys/{}",
            key("AIza", 35, 1)
        ),
        format!(
            "{}\n{}\n{}",
            key("sk-", 61, 2),
            key("sk-", 61, 3),
            key("sk-", 61, 4)
        ),
        format!("+{}", key("ABSK", 128, 5)),
        format!("use \u{201c}{}", key("ABSK", 128, 5)),
        format!("{}\n{}", "9fceb02d".repeat(8), key("sk-", 48, 6)),
    ];
    for text in texts {
        let record = json!([text]).to_string().replace('\u{201c}', "\\u201c");
        let clean = apply(&FieldOverrides::new(), &record);
        assert!(
            !["AIza", "sk-", "ABSK"]
                .iter()
                .any(|start| clean.contains(start)),
            "{clean}"
        );
    }
}

#[test]
fn the_second_rules_find_what_they_always_did() {
    let data = format!("{}/ABSK{}", made_up(80, 1), made_up(80, 2));
    let record = json!({"api_keys": ["k"], "password": "p", "texts": ["mysql -phunter2", "DB_PASS=hunter2", data]});
    let mut expected = record.clone();
    expected["password"] = json!(MARKER);
    expected["texts"][2] = json!(format!("{}/{MARKER}", made_up(80, 1)));
    let clean = Rules::Second.clean(Parsed::new(&record.to_string()).root());
    assert_eq!(clean, Some(expected.to_string()));
    let unseen = Parsed::new(r#"{"Pwd":"hunter"}"#);
    assert_eq!(Rules::Second.clean(unseen.root()), None);
}
