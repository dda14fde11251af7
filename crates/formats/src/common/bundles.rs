//! Records that bundle others, such as the pages of an API.

use runlake_json::json::{Json, Parsed};

use crate::reader::{Format, Head, Member, Output};

/// The objects in a list, each as a record of its own.
pub(crate) fn page(list: Json<'_>) -> Vec<Member<'_>> {
    let objects = list.items().filter(|item| item.is_object());
    objects.map(|item| Member::minified(item.raw())).collect()
}

/// Reads the members of a bundle in place, and returns whether the record is one. Format version 1 stored bundles
/// whole, and they keep their ids.
pub(crate) fn read_members(format: &dyn Format, record: Json, output: &mut Output) -> bool {
    let Some(Ok(members)) = format.unbundle(record) else {
        return false;
    };
    for member in members {
        let text = member.into_text();
        let member = Parsed::new(&text);
        if format.recognises(member.root()) && format.unbundle(member.root()).is_none() {
            format.read(member.root(), output);
        }
    }
    output.head(Head {
        record_type: Some("page".into()),
        ..Head::default()
    });
    output.describe(None, None);
    true
}
