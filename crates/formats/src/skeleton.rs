//! A record without its text. Whatever is not known to be an id, time, count or name counts as text.
//!
//! Numbers and booleans stay. A string stays if a row of the record holds it, or if both its field and
//! its shape say that it is no text. Nothing stays of a tool's arguments and results, whose fields
//! may be called anything.

use std::ops::Range;

use foldhash::HashSet;
use runlake_json::json::{Json, Parsed, minify};
use runlake_json::time::Time;

use crate::reader::holds_counts;
use crate::text::PRUNED;

/// The last words of the fields that hold ids and names.
#[rustfmt::skip]
const NAMES: [&str; 32] = [
    "id", "ids", "uuid", "guid", "type", "subtype", "kind", "role", "status", "object", "model", "provider", "name",
    "version", "fingerprint", "tier", "speed", "geo", "region", "ttl", "modality", "format", "level", "currency",
    "unit", "mode", "operation", "service", "tenant", "team", "project", "environment",
];
/// Those of the fields that hold times.
const TIMES: [&str; 12] = [
    "updated",
    "starttime",
    "endtime",
    "time",
    "timestamp",
    "ts",
    "at",
    "date",
    "nano",
    "created",
    "start",
    "end",
];
/// What the name of a count, or of the object that it is in, mentions.
#[rustfmt::skip]
const COUNTS: [&str; 10] = [
    "token", "count", "usage", "cost", "duration", "ordinal", "exit_code", "bounds", "asint", "intvalue",
];
/// The last words of the fields that hold what a user or a model wrote, or something around it.
#[rustfmt::skip]
const HOLDERS: [&str; 22] = [
    "input", "inputs", "output", "outputs", "content", "contents", "text", "prompt", "prompts", "completion",
    "message", "messages", "result", "results", "request", "response", "body", "value", "answer", "question",
    "query", "action",
];
/// Those of the fields that hold a tool's arguments in any format.
const ARGUMENTS: [&str; 6] = ["arguments", "args", "parameters", "params", "schema", "cmd"];
/// The maps whose keys are paths, which need not have a slash.
const KEYED_BY_FILES: [&str; 4] = ["trackedFileBackups", "changes", "fileChanges", "files"];
/// The fields that show an object to be a tool's call or result.
const TOOL_FIELDS: [&str; 6] = [
    "tool_use_id",
    "tool_call_id",
    "call_id",
    "tool",
    "tool_name",
    "tag",
];
/// How the fields begin that say whose a record is.
const OWNERS: [&str; 7] = [
    "user",
    "enduser",
    "end_user",
    "customer",
    "tenant",
    "account",
    "organization",
];
/// The longest id, name or key.
const NAME_BYTES: usize = 128;

pub struct Skeleton<'a> {
    /// The ids and names that the record's rows hold, in lower case.
    pub names: &'a HashSet<String>,
    /// The record's own time, which stays under whatever name it has.
    pub time: Option<Time>,
    /// Names that go all the same, also as a step of a path.
    pub erased: &'a HashSet<String>,
    /// The ids and names of users and customers go too, whether or not a label has them.
    pub is_anonymous: bool,
    /// Where the values lie that stay, whatever they are.
    pub kept: Vec<Range<usize>>,
    /// Where those lie that go, unless they are among `names`.
    pub erased_places: Vec<Range<usize>>,
    /// Anyone may add any field, so a holder is text all through, unless it has counts or a model.
    pub is_open: bool,
}

/// Where a value lies.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    field: &'a str,
    /// The field of the object that it is in.
    owner: &'a str,
    /// That object is a tool's call or result.
    is_of_tool: bool,
    is_inside_text: bool,
}

impl Place<'_> {
    /// `id` for `sessionId`, `session_id`, `sessionID` and `session.id`.
    fn last_word(&self) -> String {
        let stem = self
            .field
            .trim_end_matches(|c: char| c.is_ascii_lowercase());
        let start = if stem.len() == self.field.len() {
            stem.trim_end_matches(|c: char| c.is_ascii_uppercase())
                .len()
        } else {
            stem.strip_suffix(|c: char| c.is_ascii_uppercase())
                .unwrap_or(stem)
                .len()
        };
        self.field[start..].to_ascii_lowercase()
    }

    /// As in `enduser.id`, `metadata.user_id`, `userName` and `{"customer": {"id": ...}}`.
    fn names_owner(&self) -> bool {
        let field = self.field.to_ascii_lowercase();
        let is_owners = OWNERS.iter().any(|owner| {
            field.split('.').any(|step| step.starts_with(owner)) || self.owner == *owner
        });
        is_owners && ["id", "uuid", "name", "tenant"].contains(&&*self.last_word())
    }

    fn is_of_count(&self) -> bool {
        mentions(self.field, &COUNTS) || mentions(self.owner, &COUNTS)
    }
}

fn mentions(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// Whether `text` has the shape of an id or a name, and not that of a sentence in any language.
fn is_word(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:/@+=$#".contains(&byte);
    text.len() <= NAME_BYTES && text.bytes().all(is_plain)
}

fn is_of_tool(object: Json, field: &str) -> bool {
    let names_tool = |name: &str| mentions(name, &["tool", "function"]);
    let kind = object.get("type").raw();
    // The value of one of Griptape's artifacts is the user's, unless it is a list of further artifacts.
    let is_artifact = kind.ends_with("Artifact\"") && !kind.starts_with("\"List");
    names_tool(field)
        || is_artifact
        || ["type", "role", "kind"]
            .iter()
            .any(|tag| object.get(tag).str().is_some_and(|tag| names_tool(&tag)))
        || TOOL_FIELDS
            .iter()
            .any(|field| object.get(field).is_string())
}

impl Skeleton<'_> {
    pub fn cut(&self, record: Json) -> String {
        let mut out = String::with_capacity(record.raw().len().min(4096));
        self.write(record, Place::default(), &mut out);
        out
    }

    fn write<'j>(&self, value: Json<'j>, mut place: Place<'j>, out: &mut String) {
        let span = value.span();
        let is_empty = ["null", "true", "false", "\"\"", "[]", "{}"].contains(&value.raw());
        if is_empty || self.kept.contains(&span) {
            return out.push_str(&minify(value.raw(), usize::MAX));
        }
        // OTLP wraps each value in an object that names its type.
        if let Some((wrapper, inner)) = value.entries().next()
            && wrapper.raw().ends_with("Value\"")
            && value.entries().count() == 1
            && is_word(wrapper.raw().trim_matches('"'))
            && !place.is_inside_text
        {
            place.owner = wrapper.raw();
            *out += &format!("{{{}:", wrapper.raw());
            self.write(inner, place, out);
            return out.push('}');
        }
        place.is_inside_text |= self.is_text(value, place);
        let holds_kept = self.kept.iter().any(|kept| span.contains(&kept.start));
        if place.is_inside_text && !holds_kept {
            *out += &format!("\"{PRUNED}\"");
        } else if value.is_object() {
            self.write_object(value, place, out);
        } else if value.is_array() {
            out.push('[');
            for (index, item) in value.items().enumerate() {
                *out += if index > 0 { "," } else { "" };
                self.write(item, place, out);
            }
            out.push(']');
        } else if let Some(text) = value.str().filter(|text| text.starts_with('{')) {
            let inner = Skeleton {
                kept: Vec::new(),
                erased_places: Vec::new(),
                is_open: true,
                ..*self
            };
            let mut json = String::new();
            inner.write(Parsed::new(&text).root(), place, &mut json);
            *out += &serde_json::Value::from(json).to_string();
        } else {
            out.push_str(value.raw());
        }
    }

    fn write_object(&self, object: Json, place: Place, out: &mut String) {
        // An OTLP attribute is a field that is spelled out.
        let attribute = if object.get("value").is_object() && !place.is_inside_text {
            object.get("key").str()
        } else {
            None
        };
        let is_of_tool = attribute.is_none() && is_of_tool(object, place.field);
        let is_keyed_by_files = KEYED_BY_FILES.contains(&place.field);
        out.push('{');
        for (index, (key, value)) in object.entries().enumerate() {
            *out += if index > 0 { "," } else { "" };
            let name = key.str().unwrap_or_default();
            let holds_kept = self
                .kept
                .iter()
                .any(|kept| value.span().contains(&kept.start));
            if holds_kept || (!place.is_inside_text && !is_keyed_by_files && self.is_key(&name)) {
                *out += &format!("{}:", key.raw());
            } else {
                *out += &format!("\"{PRUNED} {index}\":");
            }
            match &attribute {
                Some(attribute) if name == "key" && self.is_key(attribute) => {
                    out.push_str(value.raw())
                }
                _ => {
                    let field = match &attribute {
                        Some(attribute) if name == "value" => attribute,
                        _ => &name,
                    };
                    self.write(
                        value,
                        Place {
                            field,
                            owner: place.field,
                            is_of_tool,
                            ..place
                        },
                        out,
                    );
                }
            }
        }
        out.push('}');
    }

    /// Whether a key names a field. Some maps are keyed by questions or by paths.
    fn is_key(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        self.names.contains(&lower)
            || (is_word(name) && !name.contains(['/', '@']) && !self.erased.contains(&lower))
    }

    fn is_text(&self, value: Json, place: Place) -> bool {
        if self.erased_places.contains(&value.span()) {
            return !value
                .name()
                .is_some_and(|name| self.names.contains(&name.to_lowercase()));
        }
        let word = place.last_word();
        let is_holder = HOLDERS.contains(&&*word);
        // A `ToolResult` may be the result itself, or the message that carries it.
        let is_message = value.get("tool_call_id").exists() || value.get("role").is("tool");
        let is_of_tool = place.is_of_tool || (mentions(place.field, &["tool"]) && !is_message);
        let is_payload = ARGUMENTS.contains(&&*word) || (is_holder && is_of_tool);
        if value.is_number() {
            let is_said =
                is_payload || ["content", "text", "answer", "result"].contains(&place.field);
            return is_said && !place.is_of_count();
        }
        if is_payload {
            return !(place.is_of_count() && value.count().is_some());
        }
        if value.is_string() {
            return !self.is_kept_string(value, place, &word);
        }
        // Lists of numbers are vectors, token ids and the bytes of words.
        let is_vector =
            value.first().is_number() && !place.is_of_count() && !TIMES.contains(&&*word);
        let is_call = || holds_counts(value) || value.get("model").is_string();
        is_vector || (self.is_open && is_holder && !place.is_of_count() && !is_call())
    }

    fn is_kept_string(&self, value: Json, place: Place, word: &str) -> bool {
        let text = value.str().unwrap_or_default();
        if text.starts_with('{') {
            let parsed = Parsed::new(&text);
            let is_described = mentions(place.field, &["usage", "cost", "token_details"])
                || ["metadata", "extra"].contains(&place.field);
            return parsed.root().exists()
                && (is_described || (self.is_open && holds_counts(parsed.root())));
        }
        if text.len() > 8 * NAME_BYTES {
            return false;
        }
        let lower = text.to_lowercase();
        if self.names.contains(&lower) {
            return true;
        }
        if value.number().is_some() && place.is_of_count() {
            return true;
        }
        if self.time.is_some() && value.time() == self.time {
            return true;
        }
        if (self.is_anonymous && place.names_owner())
            || self.erased.contains(&lower)
            || lower
                .split(['/', '\\'])
                .any(|step| self.erased.contains(step))
        {
            return false;
        }
        let is_outcome = match word {
            "finish" => true,
            "reason" => mentions(place.field, &["stop", "finish"]),
            "code" => mentions(place.field, &["status", "error"]) || place.owner == "status",
            _ => false,
        };
        let is_path = word == "name" && (text.contains('/') || mentions(place.field, &["file"]));
        // The project is named after the working directory, and the user after an identity on AWS.
        ["cwd", "directory"].contains(&place.field)
            || (place.owner == "identity" && place.field == "arn")
            || ["[REDACTED]", "<REDACTED>"].contains(&&*text)
            || (TIMES.contains(&word)
                && (value.number().is_some() || value.time().or(value.http_date()).is_some()))
            || ((NAMES.contains(&word) || is_outcome) && is_word(&text) && !is_path)
    }
}
