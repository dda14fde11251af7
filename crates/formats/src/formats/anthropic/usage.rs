//! The `usage` of a message, and the calls in it.

use runlake_json::json::Json;
use smallvec::SmallVec;

use crate::common::calls::{geography, service_tier};
use crate::common::tokens::{Counts, Tokens, sum};
use crate::reader::Output;
use crate::rows::{Flags, Sighting, Traits};

/// Those of one response. Nearly always that is one, which stays in the box that it was made in.
pub(crate) type Sightings = SmallVec<[Box<Sighting>; 1]>;

pub(crate) struct Usage<'a> {
    /// The object that has the counts, or the later one if there are two.
    json: Json<'a>,
    pub(crate) input: Json<'a>,
    output: Json<'a>,
    pub(crate) cache_read: Json<'a>,
    pub(crate) cache_write: Json<'a>,
    cache_lifetimes: Json<'a>,
    output_details: Json<'a>,
    speed: Json<'a>,
    service_tier: Json<'a>,
    inference_geo: Json<'a>,
    iterations: Json<'a>,
    server_tools: Json<'a>,
}

impl<'a> Usage<'a> {
    pub(crate) fn new(usage: Json<'a>) -> Self {
        Self::from_fn(
            usage,
            #[inline(always)]
            |name| usage.get(name),
        )
    }

    /// Each field is what `field` gives for its name.
    #[inline(always)]
    fn from_fn(json: Json<'a>, field: impl Fn(&str) -> Json<'a>) -> Self {
        Self {
            json,
            input: field("input_tokens"),
            output: field("output_tokens"),
            cache_read: field("cache_read_input_tokens"),
            cache_write: field("cache_creation_input_tokens"),
            cache_lifetimes: field("cache_creation"),
            output_details: field("output_tokens_details"),
            speed: field("speed"),
            service_tier: field("service_tier"),
            inference_geo: field("inference_geo"),
            iterations: field("iterations"),
            server_tools: field("server_tool_use"),
        }
    }

    /// What a stream's `start` said, with each field that its `delta` gives anew. A zero there takes no count back.
    pub(super) fn amended(start: Json<'a>, delta: Json<'a>) -> Self {
        let is_zero = |value: Json| value.count() == Some(0);
        Self::from_fn(delta.or(start), |name| {
            let [earlier, later] = [start, delta].map(|usage| usage.get(name).or(Json::default()));
            if is_zero(later) && earlier.is_some() && !is_zero(earlier) {
                earlier
            } else {
                later.or(earlier)
            }
        })
    }

    fn tokens(&self, output: Json) -> Tokens {
        let counts = Counts {
            input: self.input,
            output,
            cache_read: self.cache_read,
            cache_write: self.cache_write,
            cache_write_1h: self.cache_lifetimes.get("ephemeral_1h_input_tokens"),
            reasoning: self.output_details.get("thinking_tokens"),
        };
        let mut tokens = counts.read();
        if tokens.cache_write.is_none() {
            let short = self.cache_lifetimes.get("ephemeral_5m_input_tokens");
            tokens.cache_write = sum(short.count(), tokens.cache_write_1h);
        }
        tokens.with_cache_added()
    }
}

pub(crate) fn tokens(usage: Json) -> Tokens {
    let usage = Usage::new(usage);
    usage.tokens(usage.output)
}

/// The sighting of each iteration that is billed apart, and last that of the response itself, which is `base`
/// with its counts.
pub(crate) fn sightings(mut base: Box<Sighting>, usage: &Usage, output: &mut Output) -> Sightings {
    let speed = usage.speed.str().filter(|speed| speed == "fast");
    base.service_tier = service_tier(speed.or(usage.service_tier.str()).as_deref(), output);
    base.inference_geo = geography(usage.inference_geo.str().as_deref(), output);
    let mut found = billed_apart(&base, usage, output);
    // A response whose output count is null is not flagged for that.
    let used = usage.tokens(usage.output.or(Json::default()));
    if !used.is_zero() {
        used.write_to(&mut base);
        let mut iterations = usage.iterations.items();
        base.flags.set(
            Flags::FALLBACK,
            iterations.any(|iteration| iteration.get("type").is("fallback_message")),
        );
        base.web_searches = usage.server_tools.get("web_search_requests").count();

        output.account_for_usage(usage.json, &mut base);
        found.push(base);
    }
    found
}

/// The sightings of the iterations that the response's own counts leave out. `base` is the response's, without counts.
pub(crate) fn billed_apart(base: &Sighting, usage: &Usage, output: &mut Output) -> Sightings {
    let iterations = usage.iterations.items();
    let fallback = iterations
        .clone()
        .position(|iteration| iteration.get("type").is("fallback_message"));
    let is_one_of_several = iterations.clone().nth(1).is_some();
    let mut found = Sightings::new();
    for (index, iteration) in iterations.enumerate() {
        let kind = iteration.get("type");
        // An attempt that was declined is billed if it had begun to answer.
        let is_declined =
            kind.is("message") && fallback > Some(index) && tokens(iteration).output > Some(0);
        if !(kind.is("advisor_message") || kind.is("compaction") || is_declined) {
            // A kind that nobody has met may be billed apart too, and is left to be reported.
            if kind.is("message") || kind.is("fallback_message") {
                // Beside others, its counts decide which of them are billed apart.
                if is_one_of_several {
                    let mut own = Sighting::default();
                    tokens(iteration).write_to(&mut own);
                    own.web_searches = iteration
                        .pointer("/server_tool_use/web_search_requests")
                        .count();
                    output.account_for_usage(iteration, &mut own);
                }
                output.pass_over(iteration);
            }
            continue;
        }
        let used = tokens(iteration);
        if !used.is_zero() {
            let numbered = |id: &Option<String>| Some(format!("{}#{index}", id.as_ref()?));
            let mut sighting = Sighting {
                id: base.id.and(index.to_le_bytes()),
                response_id: numbered(&base.response_id),
                request_id: None,
                own_id: numbered(&base.own_id),
                model: output.name(iteration.get("model")).or(base.model.clone()),
                reported_cost: None,
                stop_reason: None,
                traits: Traits::default(),
                ..base.clone()
            };
            used.write_to(&mut sighting);
            output.account_for_usage(iteration, &mut sighting);
            found.push(sighting.into());
        }
    }
    found
}
