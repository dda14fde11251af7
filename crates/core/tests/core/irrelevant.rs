//! The sums pass over lines that have no bearing on calls, and still say what an ingest says.
//!
//! The lines are written as text, since the agents' order of fields is what shows a line to be irrelevant.

use rand::prelude::*;
use runlake_core::write::IngestSummary;

use crate::lake::*;
use crate::records::*;
use crate::sums::sums_agreeing_with;

/// Writes lines as Claude Code and Codex do.
#[derive(Default)]
struct Agent {
    session: usize,
    folder: usize,
    lines: usize,
    total: usize,
    /// Some versions of Claude Code name the session before the message, and others after it.
    has_session_first: bool,
}

impl Agent {
    fn claude(&mut self, fields: &str) -> String {
        self.lines += 1;
        let Self {
            session,
            folder,
            lines,
            ..
        } = self;
        let time = time(MORNING + *lines as i64);
        let place = format!(r#""cwd":"/work/project{folder}","sessionId":"session{session}""#);
        let own = format!(r#"{fields},"uuid":"line-{lines}","timestamp":"{time}""#);
        if self.has_session_first {
            format!(r#"{{"parentUuid":null,"isSidechain":false,{place},{own}}}"#)
        } else {
            format!(r#"{{"parentUuid":null,"isSidechain":false,{own},{place}}}"#)
        }
    }

    /// A sub-agent's reply, in the transcript of its session.
    fn progress(&mut self) -> String {
        self.claude(&format!(
            r#""type":"progress","data":{{"message":{{"type":"assistant","message":{{"id":"msg_inside{:020}","usage":{{"input_tokens":30,"output_tokens":4}}}}}}}}"#,
            self.lines
        ))
    }

    fn prompt(&mut self) -> String {
        self.claude(r#""type":"user","message":{"role":"user","content":"What is its \"usage\"?"}"#)
    }

    fn reply(&mut self) -> String {
        let call = self.lines;
        self.claude(&format!(
            r#""message":{{"id":"msg_{call:020}","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[{{"type":"text","text":"So."}}],"usage":{{"input_tokens":{call},"output_tokens":2}}}},"type":"assistant""#
        ))
    }

    fn any_claude_line(&mut self, random: &mut StdRng) -> String {
        // A session or a folder may change on any line.
        self.session += usize::from(random.random_bool(0.1));
        self.folder += usize::from(random.random_bool(0.2));
        let used = r#""usage":{"input_tokens":30,"output_tokens":4}"#;
        match random.random_range(0..12) {
            0..=2 => self.reply(),
            3 => self.claude(r#""attachment":{"type":"skill_listing","content":"none"},"type":"attachment""#),
            4 => self.claude(r#""attachment":{"type":"model_call","sent":{"model":"claude-haiku-4-5"}},"type":"attachment""#),
            5 => self.claude(&format!(r#""attachment":{{"type":"model_call","came":{{{used}}}}},"type":"attachment""#)),
            6 => self.progress(),
            7 => r#"{"type":"file-history-snapshot","messageId":"m","snapshot":{}}"#.into(),
            8 if random.random_bool(0.2) => r#"{"type":"assistant","sessionId":"bare","message":{"role":"assistant","model":"claude-haiku-4-5","usage":{"input_tokens":5,"output_tokens":1}}}"#.into(),
            _ => self.prompt(),
        }
    }

    fn codex(&mut self, kind: &str, payload: &str) -> String {
        self.lines += 1;
        let time = time(MORNING + self.lines as i64);
        format!(r#"{{"timestamp":"{time}","type":"{kind}","payload":{{{payload}}}}}"#)
    }

    fn count(&mut self) -> String {
        self.total += 10;
        let total = self.total;
        let info = format!(
            r#""type":"token_count","info":{{"total_token_usage":{{"input_tokens":{total},"output_tokens":0}}}}"#
        );
        self.codex("event_msg", &info)
    }

    fn item(&mut self) -> String {
        self.codex(
            "response_item",
            r#""type":"function_call_output","call_id":"c","output":"9 tokens""#,
        )
    }

    fn any_codex_line(&mut self, random: &mut StdRng) -> String {
        let choice = random.random_range(0..2);
        match random.random_range(0..12) {
            0..=2 => self.count(),
            3 => self.codex(
                "turn_context",
                &format!(r#""model":"{}""#, ["gpt-5", "gpt-5-mini"][choice]),
            ),
            4 => {
                let tier = ["flex", "default"][choice];
                self.codex("event_msg", &format!(r#""type":"thread_settings_applied","thread_settings":{{"service_tier":"{tier}"}}"#))
            }
            5 => self.codex(
                "event_msg",
                r#""type":"mcp_tool_call_end","result":{"total_tokens":7}"#,
            ),
            6 | 7 => self.codex("event_msg", r#""type":"agent_message","message":"So.""#),
            _ => self.item(),
        }
    }
}

fn both(logs: &[&[String]], limits: Limits) -> [IngestSummary; 2] {
    let lake = Lake::new();
    let write = |(number, log): (usize, &&[String])| {
        lake.write(format!("{number}.jsonl"), log.join("\n") + "\n")
    };
    let paths = Vec::from_iter(logs.iter().enumerate().map(write));
    let ingested = lake.ingest(&paths);
    [ingested, sums_agreeing_with(&lake, &paths, limits).summary]
}

#[test]
fn any_mix_of_lines_gives_the_calls_and_notes_of_an_ingest() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut agent = Agent {
            has_session_first: seed % 8 < 4,
            ..Agent::default()
        };
        let is_codex = seed % 2 == 1;
        let mut log =
            Vec::from_iter(is_codex.then(|| agent.codex("session_meta", r#""id":"thread""#)));
        for _ in 0..150 {
            log.push(match random.random_range(0..100) {
                // A call without an id or a time is known by the lines before it.
                0 => r#"{"model":"gpt-5","usage":{"input_tokens":3,"output_tokens":1}}"#.into(),
                1 => r#"{"type":"a-new-kind","of":"note"}"#.into(),
                _ if is_codex => agent.any_codex_line(&mut random),
                _ => agent.any_claude_line(&mut random),
            });
        }
        let limits = Limits::default().with_piece_bytes([8 << 10, 1 << 20][seed as usize / 2 % 2]);
        let [ingested, summed] = both(&[&log[..random.random_range(1..150)], &log], limits);
        assert_eq!(summed.first_unread, ingested.first_unread, "seed {seed}");
        assert_eq!(
            summed.new + summed.known,
            ingested.new + ingested.known,
            "seed {seed}"
        );
    }
}

/// The lines that each rejects, when `damaged` lies among good lines.
fn rejected_lines(damaged: String, is_codex: bool) -> [Vec<u64>; 2] {
    let mut agent = Agent::default();
    let mut good = || {
        if is_codex {
            agent.count()
        } else {
            agent.reply()
        }
    };
    let mut log = Vec::from_iter((0..20).map(|_| good()));
    log.insert(2, damaged);
    both(&[&log], Limits::default())
        .map(|summary| summary.rejects.iter().map(|reject| reject.line).collect())
}

#[test]
fn damage_is_reported_wherever_a_count_could_have_been() {
    let mut agent = Agent {
        lines: 100,
        ..Agent::default()
    };
    let mut lines = vec![(agent.item(), agent.count(), true)];
    for has_session_first in [false, true] {
        agent.has_session_first = has_session_first;
        lines.push((agent.prompt(), agent.reply(), false));
        lines.push((agent.prompt(), agent.progress(), false));
    }
    for (irrelevant, counted, is_codex) in lines {
        let mut damaged = vec![
            format!("{}\0\0\0\0{}", &irrelevant[..100], &irrelevant[110..]),
            format!("{}{counted}", &irrelevant[..110]),
        ];
        for cut in (1..counted.len()).step_by(11) {
            damaged.push(format!("{}{irrelevant}", &counted[..cut]));
            damaged.push(counted[..cut].into());
        }
        for line in damaged {
            let [ingested, summed] = rejected_lines(line.clone(), is_codex);
            assert!(ingested.contains(&3), "{line}");
            assert_eq!(summed, ingested, "{line}");
        }
    }
}

#[test]
fn an_irrelevant_line_is_not_parsed() {
    let mut agent = Agent::default();
    let lines = [
        (agent.prompt().replace("What", r"\x"), false),
        (agent.item().replace("9 t", r"\x"), true),
    ];
    for (line, is_codex) in lines {
        assert_eq!(rejected_lines(line, is_codex), [vec![3], vec![]]);
    }
}
