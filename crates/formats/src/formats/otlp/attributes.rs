//! The attributes of a span, event or resource: OTLP's list of `{key, value}`, or the plain map that exporters print.

use runlake_json::json::Json;

#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(Json<'a>);

impl<'a> Attributes<'a> {
    pub(super) fn new(owner: Json<'a>) -> Self {
        Self(owner.get("attributes"))
    }

    /// MLflow has those of a trace under another name.
    pub(super) fn of_resource(resource: Json<'a>) -> Self {
        Self(resource.first_of(&["attributes", "trace_metadata"]))
    }

    /// Each name with its value, out of OTLP's wrapper.
    #[inline(always)]
    pub(super) fn pairs(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let (mut listed, mut mapped) = (self.0.items(), self.0.entries());
        std::iter::from_fn(
            #[inline(always)]
            move || match listed.next() {
                Some(pair) => Some((pair.get("key"), value(pair))),
                None => mapped.next(),
            },
        )
    }

    /// Whether any name begins with `start`.
    pub(super) fn has_prefix(self, start: &str) -> bool {
        let mut names = self.pairs().filter_map(|(name, _)| name.str());
        names.any(|name| name.starts_with(start))
    }

    pub(super) fn get(self, name: &str) -> Json<'a> {
        let listed = self.0.items().find(|pair| pair.get("key").is(name));
        listed.map_or_else(|| self.0.get(name), value)
    }
}

#[inline(always)]
fn value(pair: Json<'_>) -> Json<'_> {
    pair.get("value").unwrapped()
}
