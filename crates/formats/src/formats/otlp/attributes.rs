//! The attributes of a span, event or resource: OTLP's list of `{key, value}`, or the plain map that exporters print.

use runlake_json::json::Json;

use crate::common::embedded::Embedded;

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

/// A value that is JSON in a string, or a list or map in OTLP's wrappers, as plain JSON. Any other stays as it is.
pub(super) fn opened(value: Json<'_>) -> Embedded<'_> {
    let mut text = String::new();
    if value.get("values").is_array() {
        write_plain(value, &mut text);
        return Embedded::from_text(text.into(), value);
    }
    // MLflow writes even a string as JSON.
    if value.raw().starts_with(r#""\""#) {
        return Embedded::from_text(value.str().unwrap_or_default(), value);
    }
    Embedded::new(value)
}

/// Writes `value`, which is out of its own wrapper, without those of the values inside it.
fn write_plain(value: Json, out: &mut String) {
    let items = value.get("values");
    let is_map = items.first().get("key").exists();
    if !value.is_object() {
        return out.push_str(if value.exists() { value.raw() } else { "null" });
    }
    out.push(if is_map { '{' } else { '[' });
    for (number, item) in items.items().enumerate() {
        if number > 0 {
            out.push(',');
        }
        if is_map {
            out.extend([item.get("key").raw(), ":"]);
        }
        let wrapper = if is_map { item.get("value") } else { item };
        let inner = wrapper.unwrapped();
        // OTLP writes a whole number as a string.
        match wrapper
            .get("intValue")
            .str()
            .and_then(|digits| digits.parse::<i64>().ok())
        {
            Some(number) => out.push_str(&number.to_string()),
            _ => write_plain(inner, out),
        }
    }
    out.push(if is_map { '}' } else { ']' });
}
