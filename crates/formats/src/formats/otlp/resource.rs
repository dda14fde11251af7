//! The resource of a span or event. Many in a row have the same, so it is read once for them and stored once.

use std::borrow::Cow;
use std::rc::Rc;

use runlake_json::json::{Json, Parsed};

use super::attributes::Attributes;
use super::dialects::{Field, Fields};
use crate::id::Id;
use crate::reader::Output;
use crate::text::Text;

/// The field that holds it. Readers take only its text, so its nodes need not be listed.
pub(super) const RESOURCE: &str = "resource";
/// The attributes that together tell one process from another.
const PROCESS: [&str; 4] = [
    "service.instance.id",
    "process.pid",
    "host.name",
    "service.name",
];
/// If more follows the resource, that is not only a scope.
const LONGEST_SCOPE: usize = 1024;

pub(super) struct Resource {
    /// The resource, with the rest of the record if that is short.
    text: Text,
    pub(super) service: Option<String>,
    pub(super) session: Option<String>,
    pub(super) user: Option<String>,
    pub(super) organization: Option<String>,
    /// The default if nothing tells it.
    pub(super) process: Id,
}

impl Resource {
    fn new(resource: &str, text: &str) -> Self {
        let parsed = Parsed::new(resource);
        let attributes = Attributes::new(parsed.root());
        let fields = Fields::new(attributes, "", "");
        let field = |field| fields.name(field).map(Cow::into_owned);
        let process = PROCESS
            .iter()
            .filter_map(|name| attributes.get(name).name());
        Self {
            text: text.into(),
            service: attributes.get("service.name").name().map(Cow::into_owned),
            session: field(Field::Session),
            user: field(Field::User),
            organization: field(Field::Organization),
            process: process.fold(Id::default(), |id, value| id.and(&*value)),
        }
    }
}

/// The resource of `record`. The end of the record, from its resource on, is offered as a tail that others share.
pub(super) fn read(record: Json, output: &mut Output) -> Rc<Resource> {
    let own = record.get(RESOURCE);
    let tail = (own.is_object() && output.wants_text())
        .then(|| &record.raw()[own.span().start - record.span().start..]);
    let tail = tail.filter(|tail| tail.len() <= own.span().len() + LONGEST_SCOPE);
    let text = tail.unwrap_or(own.raw());
    let last = output
        .cache
        .take()
        .and_then(|last| last.downcast::<Resource>().ok());
    let resource = match last {
        Some(last) if *last.text == *text => last,
        _ => Rc::new(Resource::new(own.raw(), text)),
    };
    if tail.is_some() {
        output.record.tail = Some(resource.text.clone());
    }
    output.cache = Some(resource.clone());
    resource
}
