//! Log events that each hold one message of a model call, as in `gen_ai.user.message` and `gen_ai.choice`.
//!
//! A call logs its whole history that way, and one event does not show whether its message is new. So those of the input
//! are facts, and of each span only the ones after the last assistant's are rows.

use std::collections::{BTreeMap, BTreeSet};

use runlake_json::json::Json;
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use super::messages::{CHOICE, role_of_event};
use crate::common::chat::{History, Turns};
use crate::common::embedded::opened;
use crate::common::exchange::{Exchange, Source, distinct, input_identity, scope, text_key};
use crate::facts::{Changes, FactRule, Facts, Payload, Result};
use crate::id::Id;
use crate::reader::{CallLink, Output};
use crate::rows::{HeldRow, Kind, Message, Presence, Row, Run};

/// Emits the message of an event called `name`, which was logged in the span `node`. Returns its start.
pub(super) fn read(record: Json, name: &str, node: Id, output: &mut Output) -> Option<String> {
    let role = if name == CHOICE {
        "assistant"
    } else {
        role_of_event(name)?
    };
    let turns = output.measure_text("messages", || turns(record, role));
    let gist = turns.said.first().map(|said| said.text.clone());
    if !output.wants_rows() {
        return gist;
    }
    let source = Source {
        call: node,
        ended_at: None,
        is_traced: true,
    };
    let own_name = output.stamp.doc_id.to_string();
    let mut exchange = Exchange::default();
    if name == CHOICE {
        output.record.call = CallLink::Through(node);
        exchange.reply = turns;
        exchange.emit_tool_calls(source, output);
        exchange.emit_messages(source, &own_name, output);
    } else if Kind::from_role(role) == Kind::System {
        exchange.input = turns;
        exchange.emit_messages(source, &own_name, output);
    } else if role == "assistant" {
        output.add_fact(Logged::new(
            node,
            0,
            Content::Reply(turns.reply_key()),
            output,
        ));
    } else {
        exchange.input = turns;
        exchange.emit_tool_calls(source, output);
        add_input(exchange.input, node, output);
    }
    gist
}

fn turns(record: Json, role: &str) -> Turns {
    let body = opened(record.get("body").unwrapped());
    let mut message = body.json().get("message").or(body.json());
    if message.get("content").get("parts").exists() {
        message = message.get("content");
    }
    let mut turns = Turns::default();
    // A tool's event has the id of its call as its own.
    match message.get("id").name() {
        Some(id) if role == "tool" => turns.answer(Some(id), message, message.get("content")),
        _ => turns.add(message, role),
    }
    turns
}

fn add_input(turns: Turns, node: Id, output: &mut Output) {
    for (said, number) in turns.said.into_iter().zip(0..) {
        let text = text_key(&said, output);
        let kind = said.kind();
        let mut run = output
            .stamp
            .run(Some(&said.text))
            .filter(|_| kind == Kind::Prompt);
        if let Some(run) = &mut run {
            run.presence = Presence::UnlessRepeat;
        }
        let role = Some(output.intern(&said.role));
        let id = format!("{}:{number}", output.stamp.doc_id);
        let message = Message {
            kind: Some(kind),
            position: output.stamp.created_at.map_or(0, |time| time.0) + number,
            ..output.stamp.message(Some(id.into()), role, Some(said.text))
        };
        let input = Input {
            scope: scope(node, output),
            text,
            message,
            run,
        };
        output.add_fact(Logged::new(
            node,
            number,
            Content::Input(input.into()),
            output,
        ));
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Logged {
    id: Id,
    node: Id,
    /// Its time, its place in its log, and its number in its event.
    order: (Option<Time>, i64, i64),
    content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
enum Content {
    /// An earlier reply, with what [stands for it](Turns::reply_key).
    Reply(Id),
    Input(Box<Input>),
}

#[derive(Clone, Serialize, Deserialize)]
struct Input {
    scope: Id,
    text: Id,
    /// It has an identity while it is a candidate for a row.
    message: Message,
    /// For a prompt, the title that it offers.
    run: Option<Run>,
}

fn events_key(node: Id) -> Id {
    node.and("logged")
}

fn candidates_key(identity: Id) -> Id {
    identity.and("logged as")
}

impl Logged {
    fn new(node: Id, number: i64, content: Content, output: &Output) -> Self {
        let stamp = &output.stamp;
        Self {
            id: stamp.doc_id.and("logged").and(number.to_le_bytes()),
            node,
            order: (stamp.created_at, stamp.position, number),
            content,
        }
    }

    fn input(&self) -> Option<&Input> {
        match &self.content {
            Content::Input(input) => Some(input),
            Content::Reply(_) => None,
        }
    }
}

impl Payload for Logged {
    fn id(&self) -> Id {
        self.id
    }

    fn keys(&self) -> Vec<Id> {
        let identity = self.input().and_then(|input| input.message.identity);
        [events_key(self.node)]
            .into_iter()
            .chain(identity.map(candidates_key))
            .collect()
    }
}

impl FactRule for Logged {
    const BYTES: usize = 1_200;

    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()> {
        let nodes = BTreeSet::from_iter(new.iter().map(|fact| fact.node));
        facts.load(nodes.iter().copied().map(events_key))?;
        let mut withdrawn = BTreeSet::new();
        for mut fact in new {
            // An event comes again only once it is pruned.
            if let (Content::Input(input), Some(known)) =
                (&mut fact.content, facts.get(fact.id).and_then(Self::input))
            {
                input.message.identity = known.message.identity;
            }
            facts.put(fact);
        }
        for node in nodes {
            settle(node, facts, changes, &mut withdrawn)?;
        }
        // A message that turns out to be history may be new in another call all the same.
        for identity in withdrawn {
            changes.messages.remove(identity);
            for id in facts.under(candidates_key(identity))? {
                if let Some(input) = facts.get(id).and_then(Self::input) {
                    changes.messages.add(input.message.clone());
                }
            }
        }
        Ok(())
    }

    fn is_separable(&self) -> bool {
        true
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        match &mut self.content {
            Content::Input(input) => input.run.iter_mut().map(|run| &mut run.title).collect(),
            Content::Reply(_) => Vec::new(),
        }
    }

    fn row_mut(&mut self) -> Option<HeldRow<'_>> {
        match &mut self.content {
            Content::Input(input) => Some(HeldRow::Message(&mut input.message)),
            Content::Reply(_) => None,
        }
    }

    fn text_bytes(&self) -> usize {
        self.input().map_or(0, |input| input.message.text_bytes())
    }
}

/// Emits the new messages of the span `node`, and adds the identities that its others have lost to `withdrawn`.
fn settle(
    node: Id,
    facts: &mut Facts<Logged>,
    changes: &mut Changes,
    withdrawn: &mut BTreeSet<Id>,
) -> Result<()> {
    let ids = facts.under(events_key(node))?;
    let mut events = Vec::from_iter(ids.into_iter().filter_map(|id| facts.get(id).cloned()));
    events.sort_by_key(|event| (event.order, event.id));
    let known = events
        .iter()
        .rposition(|event| event.input().is_none())
        .map_or(0, |last| last + 1);
    let mut history = History::default();
    let mut taken = BTreeMap::new();
    for (place, mut event) in events.into_iter().enumerate() {
        let input = match &mut event.content {
            Content::Input(input) => input,
            Content::Reply(key) => {
                history.replies += 1;
                history.last_reply = *key;
                continue;
            }
        };
        let before = input.message.identity.take();
        if place >= known {
            input.message.identity = Some(distinct(
                input_identity(input.scope, input.text, history),
                &mut taken,
            ));
            changes.messages.add(input.message.clone());
            if let Some(run) = &input.run {
                changes.runs.add(run.clone());
            }
        }
        if before != input.message.identity {
            withdrawn.extend(before);
            facts.put(event);
        }
    }
    Ok(())
}
