//! Records that bundle others, such as an OTLP request with its spans.

use runlake_json::json::{Json, Parsed};

use crate::reader::{Format, Head, Output, begin_accounting};

/// Reads the members of a bundle in place, each by the first of `formats` that recognises it. Returns whether the
/// record is a bundle. Format version 1 stored bundles whole, and they keep their ids.
pub(crate) fn read_members(
    bundle: &dyn Format,
    formats: &[&dyn Format],
    record: Json,
    output: &mut Output,
) -> bool {
    let Some(Ok(members)) = bundle.unbundle(record) else {
        return false;
    };
    for member in members {
        let text = member.into_text();
        let member = Parsed::new(&text);
        let member = member.root();
        if let Some(format) = formats.iter().find(|format| format.recognises(member))
            && format.unbundle(member).is_none()
        {
            begin_accounting(*format, member, output);
            output.record.format = format.name();
            format.read(member, output);
            output.ledger.close(member);
        }
    }
    output.pass_over(record);
    output.head(Head {
        record_type: Some("page".into()),
        ..Head::default()
    });
    output.describe(None, None);
    true
}
