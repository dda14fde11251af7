//! The attributes of a span, event or resource: OTLP's list of `{key, value}`, or the plain map that exporters print.

use runlake_json::json::Json;

#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(Json<'a>);

impl<'a> Attributes<'a> {
    pub(super) fn new(owner: Json<'a>) -> Self {
        Self(owner.get("attributes"))
    }

    /// Each name with its value, out of OTLP's wrapper.
    pub(super) fn pairs(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let unwrapped = |pair: Json<'a>| (pair.get("key"), value(pair));
        self.0.items().map(unwrapped).chain(self.0.entries())
    }

    pub(super) fn get(self, name: &str) -> Json<'a> {
        let listed = self.0.items().find(|pair| pair.get("key").is(name));
        listed.map_or_else(|| self.0.get(name), value)
    }
}

fn value(pair: Json<'_>) -> Json<'_> {
    pair.get("value").entries().next().unwrap_or_default().1
}
