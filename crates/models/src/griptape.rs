//! Griptape's type-tagged objects.
//!
//! One [`Object`] holds any of them, with every field in its order, whatever its type. Typed views
//! lead to the parts that programs ask for. What was read is written back byte for byte, less credentials.
//!
//! ```
//! use runlake_models::FieldOverrides;
//! use runlake_models::griptape::{Kind, Object};
//!
//! let text = r#"{"type": "OpenAiChatPromptDriver", "model": "gpt-4o", "api_key": "sk-1", "seed": null}"#;
//! let driver = Object::from_json(text)?;
//! assert_eq!(driver.kind(), Kind::Driver);
//! assert_eq!(driver.to_json()?, r#"{"type": "OpenAiChatPromptDriver", "model": "gpt-4o", "seed": null}"#);
//!
//! let overrides = FieldOverrides::top_level([("api_key", true), ("seed", false)]);
//! assert_eq!(driver.to_json_with(&overrides)?, r#"{"type": "OpenAiChatPromptDriver", "model": "gpt-4o", "api_key": "sk-1"}"#);
//! # Ok::<(), runlake_models::griptape::ObjectError>(())
//! ```

use crate::envelope::{Map, Style, Value};
use crate::shapes::griptape::{ERROR_ARTIFACT, MEMORY_FIELD, STRUCTURES, artifact_text};
use crate::{FieldOverrides, TypeOverride};
use runlake_json::json::Parsed;

/// Why a text is not a Griptape object, or an object cannot be written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObjectError(String);

impl ObjectError {
    fn new(reason: impl ToString) -> Self {
        Self(reason.to_string())
    }
}

impl std::fmt::Display for ObjectError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ObjectError {}

type Result<T> = std::result::Result<T, ObjectError>;

/// What an object is, by its type or, for a subclass of another name, by its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An Agent, Pipeline or Workflow.
    Structure,
    /// A task of a structure.
    Task,
    /// Conversation memory, or the file that its driver persists.
    Memory,
    /// One exchange in a memory.
    Run,
    /// An input or output.
    Artifact,
    /// A tool.
    Tool,
    /// A driver.
    Driver,
    /// An event.
    Event,
    /// Anything else. It is kept whole all the same.
    Other,
}

/// Any Griptape object.
#[derive(Debug, Clone, PartialEq)]
pub struct Object(Map);

impl Object {
    /// Takes the fields as they are.
    pub fn from_dict(fields: Map) -> Self {
        Self(fields)
    }

    /// Reads what Griptape's `to_json` wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        match Value::parse(text).map_err(ObjectError::new)? {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(ObjectError::new("a Griptape object is a JSON object")),
        }
    }

    /// The fields, less credentials.
    pub fn to_dict(&self) -> Result<Map> {
        self.to_dict_with(&FieldOverrides::new())
    }

    /// The fields that `overrides` leaves.
    pub fn to_dict_with(&self, overrides: &FieldOverrides) -> Result<Map> {
        Ok(Self::from_json(&self.to_json_with(overrides)?)?.0)
    }

    /// The text that Griptape would write, less credentials.
    pub fn to_json(&self) -> Result<String> {
        self.to_json_with(&FieldOverrides::new())
    }

    /// The text with the fields that `overrides` leaves.
    pub fn to_json_with(&self, overrides: &FieldOverrides) -> Result<String> {
        let text = written(&self.0)?;
        let parsed = Parsed::new(&text);
        if !parsed.root().exists() {
            return Err(ObjectError::new("the object is nested too deeply"));
        }
        Ok(overrides
            .apply_omitting(parsed.root())
            .unwrap_or_else(|| text.clone()))
    }

    /// Every field, credentials included.
    pub fn fields(&self) -> &Map {
        &self.0
    }

    /// Every field, to be changed.
    pub fn fields_mut(&mut self) -> &mut Map {
        &mut self.0
    }

    /// The Python class's name, unless an override left it out.
    pub fn type_name(&self) -> Option<&str> {
        text(&self.0, "type")
    }

    /// What the object is.
    pub fn kind(&self) -> Kind {
        self.kind_with(&[])
    }

    /// What the object is, where your own types are [like](TypeOverride::like) known ones.
    pub fn kind_with(&self, types: &[TypeOverride]) -> Kind {
        let own = self.type_name().unwrap_or_default();
        let name = types
            .iter()
            .find(|custom| custom.name == own)
            .and_then(|custom| custom.like.as_deref())
            .unwrap_or(own);
        let kinds = [
            (Kind::Event, "Event", "timestamp"),
            (Kind::Task, "Task", "child_ids"),
            (Kind::Structure, "Structure", "tasks"),
            (Kind::Memory, "ConversationMemory", "runs"),
            (Kind::Run, "Run", "output"),
            (Kind::Artifact, "Artifact", "reference"),
            (Kind::Tool, "Tool", "off_prompt"),
            (Kind::Driver, "Driver", "extra_params"),
        ];
        let named = kinds.iter().find(|(_, ending, _)| name.ends_with(ending));
        let found = named.or_else(|| {
            kinds
                .iter()
                .find(|(_, _, field)| self.0.contains_key(*field))
        });
        if STRUCTURES.contains(&name) {
            Kind::Structure
        } else {
            found.map_or(Kind::Other, |found| found.0)
        }
    }

    /// The object as an Agent, Pipeline or Workflow, if it is one.
    pub fn as_structure(&self) -> Option<Structure<'_>> {
        (self.kind() == Kind::Structure).then_some(Structure(&self.0))
    }

    /// The runs of a memory, or of a structure's memory, oldest first.
    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        objects(
            self.0
                .get(MEMORY_FIELD)
                .and_then(Value::as_object)
                .unwrap_or(&self.0),
            "runs",
        )
        .map(Run)
    }
}

fn written(fields: &Map) -> Result<String> {
    Value::Object(fields.clone())
        .written(Style::Default)
        .map_err(ObjectError::new)
}

fn text<'a>(fields: &'a Map, name: &str) -> Option<&'a str> {
    fields.get(name)?.as_str()
}

fn items<'a>(fields: &'a Map, name: &str) -> std::slice::Iter<'a, Value> {
    fields.get(name).map_or(&[][..], Value::items).iter()
}

fn objects<'a>(fields: &'a Map, name: &str) -> impl Iterator<Item = &'a Map> + use<'a> {
    items(fields, name).filter_map(Value::as_object)
}

macro_rules! views {
    ($($(#[$about:meta])* $name:ident;)*) => {$(
        $(#[$about])*
        #[derive(Debug, Clone, Copy)]
        pub struct $name<'a>(&'a Map);

        impl<'a> $name<'a> {
            /// Its id.
            pub fn id(self) -> Option<&'a str> {
                text(self.0, "id")
            }

            /// The Python class's name.
            pub fn type_name(self) -> Option<&'a str> {
                text(self.0, "type")
            }

            /// Every field.
            pub fn fields(self) -> &'a Map {
                self.0
            }
        }
    )*};
}

views! {
    /// An Agent, Pipeline or Workflow.
    Structure;
    /// A task of a structure.
    Task;
    /// One exchange in a memory.
    Run;
    /// An input or output.
    Artifact;
}

impl<'a> Structure<'a> {
    /// Its tasks.
    pub fn tasks(self) -> impl Iterator<Item = Task<'a>> {
        objects(self.0, "tasks").map(Task)
    }
}

impl<'a> Task<'a> {
    /// `PENDING`, `RUNNING`, `FINISHED` or `SKIPPED`. A task that failed has finished too.
    pub fn state(self) -> Option<&'a str> {
        text(self.0, "state").map(|state| state.trim_start_matches("State."))
    }

    /// The model that its prompt driver is set to.
    pub fn model(self) -> Option<&'a str> {
        text(self.0.get("prompt_driver")?.as_object()?, "model")
    }

    /// The ids of the tasks that it waits for.
    pub fn parent_ids(self) -> impl Iterator<Item = &'a str> {
        items(self.0, "parent_ids").filter_map(Value::as_str)
    }

    /// The names of its tools.
    pub fn tool_names(self) -> impl Iterator<Item = &'a str> {
        objects(self.0, "tools").filter_map(|tool| text(tool, "name"))
    }
}

impl<'a> Run<'a> {
    /// What was asked.
    pub fn input(self) -> Option<Artifact<'a>> {
        self.0.get("input")?.as_object().map(Artifact)
    }

    /// What was answered.
    pub fn output(self) -> Option<Artifact<'a>> {
        self.0.get("output")?.as_object().map(Artifact)
    }

    /// Whether the answer is an error.
    pub fn failed(self) -> bool {
        self.output().and_then(Artifact::type_name) == Some(ERROR_ARTIFACT)
    }
}

impl<'a> Artifact<'a> {
    /// Its value, whose shape depends on its type.
    pub fn value(self) -> Option<&'a Value> {
        self.0.get("value")
    }

    /// Its value as the `messages` table shows it.
    pub fn text(self) -> Option<String> {
        artifact_text(Parsed::new(&written(self.0).ok()?).root()).map(String::from)
    }
}
