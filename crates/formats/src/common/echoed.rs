//! The provider's response, where a trace or a gateway keeps a copy of it.

use std::borrow::Cow;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use super::calls::{geography, service_tier, stop_reason, stop_reason_in};
use crate::id::is_strong;
use crate::reader::Output;
use crate::rows::Sighting;

/// Where a response, or LangChain's wrapping of one, has the provider's id.
const RESPONSE_IDS: [&str; 7] = [
    "/id",
    "/response_id",
    "/responseId",
    "/llm_output/id",
    "/generations/0/0/message/kwargs/response_metadata/id",
    "/raw/id",
    "/0/id",
];

/// What the copies of the provider's response say, which the record may otherwise leave out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Echoed {
    id: Option<String>,
    tier: Option<String>,
    geography: Option<String>,
    cache_write_1h: Option<i64>,
    web_searches: Option<i64>,
    stop_reason: Option<String>,
}

impl Echoed {
    pub(crate) fn from_response(response: Json) -> Self {
        let mut echoed = Self::default();
        echoed.add(response);
        echoed
    }

    pub(crate) fn add(&mut self, response: Json) {
        let id = RESPONSE_IDS
            .iter()
            .find_map(|pointer| response.pointer(pointer).str());
        let body = response.get("llm_output").or(response);
        let usage = body.get("usage");
        let speed = usage.get("speed").str().filter(|speed| speed == "fast");
        let tier = body
            .first_of(&["service_tier", "serviceTier"])
            .or(usage.get("service_tier"));
        for (slot, value) in [
            (&mut self.id, id.filter(|id| is_strong(id))),
            (&mut self.tier, speed.or(tier.str())),
            (&mut self.geography, usage.get("inference_geo").str()),
        ] {
            *slot = slot.take().or(value.map(Cow::into_owned));
        }
        self.stop_reason = self.stop_reason.take().or_else(|| stop_reason_in(response));
        let for_an_hour = usage.get("cache_creation").get("ephemeral_1h_input_tokens");
        self.cache_write_1h = self.cache_write_1h.or(for_an_hour.count());
        let searches = usage.get("server_tool_use").get("web_search_requests");
        self.web_searches = self.web_searches.or(searches.count());
    }

    pub(crate) fn fill(self, sighting: &mut Sighting, output: &mut Output) {
        sighting.response_id = sighting.response_id.take().or(self.id);
        sighting.service_tier = sighting
            .service_tier
            .take()
            .or(service_tier(self.tier.as_deref(), output));
        sighting.inference_geo = sighting
            .inference_geo
            .take()
            .or(geography(self.geography.as_deref(), output));
        let reason = stop_reason(|| self.stop_reason, output);
        sighting.stop_reason = sighting.stop_reason.take().or(reason);
        sighting.cache_write_1h = sighting.cache_write_1h.or(self.cache_write_1h);
        sighting.web_searches = sighting.web_searches.or(self.web_searches);
    }
}
