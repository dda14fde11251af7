//! Providers' responses inside a record of no known format, such as a line of a program's own log.
//!
//! The record stays one document. Its key, its labels and often its time are more than a bare response has.

use runlake_json::json::{Json, Parsed};

use crate::common::calls::provider_sighting;
use crate::common::nested;
use crate::formats::echoed::Echoed;
use crate::formats::{anthropic, bedrock, gemini, openai};
use crate::reader::{Format, Output, has_hint};
use crate::rows::{Flags, Trust};

const PROVIDERS: [&dyn Format; 4] = [
    &bedrock::Bedrock,
    &gemini::Gemini,
    &openai::OpenAi,
    &anthropic::Anthropic,
];

fn is_of_provider(value: Json) -> bool {
    PROVIDERS.iter().any(|format| format.recognises(value))
}

/// Whether `text` is a whole response with counts, and then whether it has an id. Batch lines and the events of
/// Anthropic's streams need their own readers.
fn has_id(text: &str) -> Option<bool> {
    let response = Parsed::new(text);
    let echoed = Echoed::from_response(response.root());
    let is_whole =
        !echoed.tokens().is_zero() && anthropic::place_in_stream(response.root()).is_none();
    is_whole.then(|| echoed.has_id())
}

/// Adds the calls of the responses in `record`.
pub(super) fn read(record: Json, output: &mut Output) {
    let mut found = Vec::new();
    if has_hint(record.raw().as_bytes()) {
        found = nested::find(record, is_of_provider);
        // Several without ids may be copies, or part of a page that overlaps another. They are left to be reported.
        let is_alone = found.len() == 1;
        found.retain(|nested| has_id(&nested.text).is_some_and(|has_id| has_id || is_alone));
    }
    if found.is_empty() && !output.is_pruned() {
        return;
    }
    // A skeleton may have lost its responses, so all that the calls need is kept beside it.
    for number in 0..output.measure_text("responses", || found.len()) {
        let response = Parsed::new(found.get(number).map_or("", |nested| &nested.text));
        let response = response.root();
        let (echoed, time) = output.derive_from_text("response", || {
            let time = response
                .first_of(&["created", "created_at", "createTime"])
                .time();
            let logged = || record.first_of(&["@timestamp", "time", "ts"]).time();
            (
                Echoed::from_response(response),
                time.filter(|time| time.0 != 0).or_else(logged),
            )
        });
        let id = output.stamp.doc_id.and(number.to_le_bytes());
        let mut sighting = provider_sighting(id, None, None, output);
        // The response's own reader knows more of it, if the store has it alone too.
        sighting.trust = Trust::Telemetry;
        if time.is_some() {
            sighting.created_at = time;
            sighting.flags.set(Flags::TIME_GIVEN, false);
        }
        echoed.tokens().write_to(&mut sighting);
        echoed.fill(&mut sighting, output);
        output.account_for(response, &mut sighting);
        output.add_sighting(sighting);
    }
    for nested in found {
        output.pass_over(nested.place);
    }
}
