//! The resource of a span or event. Many in a row have the same, so it is read once for them and stored once.

use std::borrow::Cow;
use std::rc::Rc;

use runlake_json::json::{Json, Parsed};

use super::attributes::Attributes;
use super::dialects::Field;
use super::fields::Fields;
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
    text: Text,
    pub(super) service: Option<String>,
    pub(super) session: Option<String>,
    pub(super) user: Option<String>,
    pub(super) organization: Option<String>,
    /// The default if nothing tells it.
    pub(super) process: Id,
}

impl Resource {
    fn new(text: &str) -> Self {
        let parsed = Parsed::new(text);
        let attributes = Attributes::of_resource(parsed.root());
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

/// The resource of `record`. The end of the record, from its resource on, is one that others share.
pub(super) fn read(record: Json, output: &mut Output) -> Rc<Resource> {
    let own = record.get(RESOURCE);
    if own.is_object() {
        let end = record.span().end - own.span().start;
        if end <= own.span().len() + LONGEST_SCOPE {
            output.record.shared_end = end;
        }
    }
    let text = own.raw();
    let last = output
        .cache
        .take()
        .and_then(|last| last.downcast::<Resource>().ok());
    let resource = match last {
        Some(last) if *last.text == *text => last,
        _ => Rc::new(Resource::new(text)),
    };
    output.cache = Some(resource.clone());
    resource
}
