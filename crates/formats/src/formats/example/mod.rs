//! The logs of Tidewater, an invented coding agent. Each line is a prompt or a reply.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;

use crate::common::messages::{Parts, add_chat_parts, add_run_activity};
use crate::common::tokens::Counts;
use crate::id::{Id, is_strong};
use crate::reader::{Agent, Format, Head, Output};
use crate::rows::Kind;

pub(super) struct Tidewater;

const AGENT: Agent = Agent {
    name: "Tidewater",
    folders: |environment| environment.paths("TIDEWATER_HOME", ".tidewater", &["sessions"]),
    private_files: &["tidewater-keys.json"],
    ..Agent::USUAL
};

impl Format for Tidewater {
    fn name(&self) -> &'static str {
        "tidewater"
    }

    fn recognises(&self, record: Json) -> bool {
        record.get("tidewater").is_number() && record.get("id").is_string()
    }

    fn read(&self, record: Json, output: &mut Output) {
        let id = record.get("id").name().unwrap_or_default();
        let role = record.get("role").name().unwrap_or_default();
        let session = record.get("session").name();
        output.head(Head {
            key: session.clone(),
            run_id: session,
            record_type: Some(role.clone()),
            created_at: record.get("time").time(),
            ..Head::default()
        });

        let counts = Counts {
            input: record.get("tokens").get("fresh"),
            cache_read: record.get("tokens").get("cached"),
            output: record.get("tokens").get("output"),
            ..Counts::default()
        };
        // Our input count includes the cache, and Tidewater's does not.
        let tokens = counts.read().with_cache_added();
        if !tokens.is_zero() {
            let model = output.name(record.get("model"));
            // Sightings with one id are one call. A short id such as "1" may come again in another session.
            let copies = if is_strong(&id) {
                Id::of("tidewater").and(&*id)
            } else {
                output.stamp.doc_id
            };
            let mut sighting = output.stamp.sighting(copies, model);
            tokens.write_to(&mut sighting);
            // If a later version adds a count, this flags the call.
            output.account_for(record, &mut sighting);
            output.add_sighting(sighting);
        }

        if output.wants_text() {
            let text = record.get("text").text().map(Cow::into_owned);
            match &*role {
                "user" => add_run_activity(text.as_deref(), output),
                _ => add_run_activity(None, output),
            }
            let parts = Parts::one(Kind::from_role(&role), text);
            add_chat_parts(Some(id), &role, parts, None, output);
        }
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT]
    }
}
