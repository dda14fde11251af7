//! Versioned envelopes, byte for byte as korchestrator writes them:
//! `{"data":...,"korchestrator_version":"0.1.0","schema_version":1,"type":"AgentState"}`.
//!
//! [`to_json`] and [`from_json`] take any [`Versioned`] type: those of [`korchestrator`](crate::korchestrator),
//! [`SessionRecord`](crate::foundation_ai::SessionRecord), or your own. Data of an older version
//! passes through each registered migration in turn.
//!
//! ```
//! use runlake_models::envelope::{Migrations, Versioned, from_json, to_json};
//!
//! #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
//! struct Note {
//!     text: String,
//! }
//!
//! impl Versioned for Note {
//!     const TYPE: &'static str = "Note";
//!     const VERSION: u32 = 2;
//!
//!     fn register_migrations(registry: &mut Migrations) {
//!         registry.register::<Self>(1, |data| {
//!             let body = data.shift_remove("body").ok_or("there is no `body`")?;
//!             data.insert("text".into(), body);
//!             Ok(())
//!         });
//!     }
//! }
//!
//! let note: Note = from_json(r#"{"schema_version": 1, "type": "Note", "data": {"body": "hello"}}"#)?;
//! assert_eq!(to_json(&note)?, r#"{"data":{"text":"hello"},"korchestrator_version":"0.1.0","schema_version":2,"type":"Note"}"#);
//! # Ok::<(), runlake_models::envelope::EnvelopeError>(())
//! ```
//!
//! A type that holds live callables has no implementation, so it cannot be serialized:
//!
//! ```compile_fail,E0277
//! struct AgentGraph {
//!     nodes: Vec<Box<dyn Fn()>>,
//! }
//! runlake_models::envelope::to_json(&AgentGraph { nodes: Vec::new() });
//! ```

mod value;

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use value::Style;
pub use value::{Integer, Map, Value};

/// The release of the Python library whose envelopes these are.
const LIBRARY_VERSION: &str = "0.1.0";

/// A type that can be put in an envelope. It must serialize as a JSON object.
pub trait Versioned: Serialize + DeserializeOwned {
    /// The envelope's `type`.
    const TYPE: &'static str;
    /// The `schema_version` that is written, and that older data is migrated to.
    const VERSION: u32;
    /// Refuse a list where an object belongs and an object where a name does, both of which serde would take.
    const EXACT_SHAPE: bool = false;

    /// Checks what the field types alone do not. Runs before writing and after reading.
    fn validate(&self) -> Result<(), EnvelopeError> {
        Ok(())
    }

    /// Registers the type's own migrations.
    fn register_migrations(_registry: &mut Migrations) {}
}

/// Why an envelope cannot be read or written.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// The text is not JSON.
    Malformed(String),
    /// The JSON is not an object with a `schema_version`, a `type` and `data`.
    NotAnEnvelope(String),
    /// The envelope holds another type.
    WrongType {
        /// The type asked for.
        expected: &'static str,
        /// The envelope's.
        found: String,
    },
    /// The envelope is from a later version of the type.
    NewerVersion {
        /// The envelope's version.
        found: i64,
        /// The newest that can be read.
        supported: u32,
    },
    /// No migration leads on from a version.
    MissingMigration {
        /// The type.
        of: &'static str,
        /// The version at which the chain breaks.
        from: i64,
    },
    /// The data does not fit the type.
    InvalidData {
        /// The path to the field, such as `messages[0].kind`.
        field: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl EnvelopeError {
    /// An [`InvalidData`](Self::InvalidData) error.
    pub fn invalid(field: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::InvalidData {
            field: field.to_string(),
            problem: problem.to_string(),
        }
    }

    fn at(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        // The position would be in text that the caller never saw.
        let message = error.inner().to_string();
        let problem = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(problem, _)| problem);
        let missing = problem
            .strip_prefix("missing field `")
            .and_then(|name| name.strip_suffix('`'));
        let path = Some(error.path().to_string()).filter(|path| path != ".");
        let field: Vec<&str> = path.as_deref().into_iter().chain(missing).collect();
        Self::invalid(
            if field.is_empty() {
                "data".into()
            } else {
                field.join(".")
            },
            problem,
        )
    }
}

impl fmt::Display for EnvelopeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(problem) => write!(f, "malformed JSON: {problem}"),
            Self::NotAnEnvelope(problem) => write!(f, "not an envelope: {problem}"),
            Self::WrongType { expected, found } => {
                write!(f, "the envelope holds type {found:?}, not {expected:?}")
            }
            Self::NewerVersion { found, supported } => {
                write!(
                    f,
                    "schema_version {found} is newer than {supported}, the newest supported"
                )
            }
            Self::MissingMigration { of, from } => {
                write!(f, "no migration of {of} is registered from version {from}")
            }
            Self::InvalidData { field, problem } => {
                write!(f, "invalid data in `{field}`: {problem}")
            }
        }
    }
}

impl std::error::Error for EnvelopeError {}

type Migration = Box<dyn Fn(&mut Map) -> Result<(), String> + Send + Sync>;

/// Migrations, by type and by the version that each starts from.
#[derive(Default)]
pub struct Migrations(BTreeMap<(&'static str, i64), Migration>);

impl Migrations {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers the step that turns the `data` of version `from` into that of the next.
    pub fn register<T: Versioned>(
        &mut self,
        from: u32,
        step: impl Fn(&mut Map) -> Result<(), String> + Send + Sync + 'static,
    ) -> &mut Self {
        self.0.insert((T::TYPE, from.into()), Box::new(step));
        self
    }

    /// [`from_json`], with these migrations before the type's own.
    pub fn read<T: Versioned>(&self, text: &str) -> Result<T, EnvelopeError> {
        let not_envelope = |problem: &str| EnvelopeError::NotAnEnvelope(problem.into());
        let Value::Object(mut envelope) = Value::parse(text).map_err(EnvelopeError::Malformed)?
        else {
            return Err(not_envelope("it is not a JSON object"));
        };
        let version = match envelope.get("schema_version") {
            Some(Value::Integer(version)) => version.saturated(),
            Some(Value::Float(version)) if version.fract() == 0.0 => *version as i64,
            _ => {
                return Err(not_envelope(
                    "`schema_version` is missing or not a whole number",
                ));
            }
        };
        let data = envelope
            .swap_remove("data")
            .ok_or_else(|| not_envelope("`data` is missing"))?;
        let found = envelope
            .get("type")
            .and_then(Value::as_str)
            .ok_or_else(|| not_envelope("`type` is missing or not a string"))?;
        if found != T::TYPE {
            return Err(EnvelopeError::WrongType {
                expected: T::TYPE,
                found: found.into(),
            });
        }
        if version > T::VERSION.into() {
            return Err(EnvelopeError::NewerVersion {
                found: version,
                supported: T::VERSION,
            });
        }
        let Value::Object(mut data) = data else {
            return Err(EnvelopeError::invalid("data", "expected an object"));
        };

        let mut own = Self::new();
        T::register_migrations(&mut own);
        for from in version..T::VERSION.into() {
            let step = [self, &own]
                .into_iter()
                .find_map(|registry| registry.0.get(&(T::TYPE, from)));
            let step = step.ok_or(EnvelopeError::MissingMigration { of: T::TYPE, from })?;
            step(&mut data).map_err(|problem| {
                EnvelopeError::invalid(
                    "data",
                    format!("the migration from version {from} failed: {problem}"),
                )
            })?;
        }
        let data = Value::Object(data);
        let text = data
            .written(Style::Default)
            .map_err(|problem| EnvelopeError::invalid("data", problem))?;
        let model: T =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text))
                .map_err(EnvelopeError::at)?;
        model.validate()?;
        if let Some(field) = T::EXACT_SHAPE
            .then(|| to_value(&model))
            .transpose()?
            .and_then(|written| misshapen(&data, &written))
        {
            return Err(EnvelopeError::invalid(
                field.trim_start_matches('.'),
                "a list or object does not belong here",
            ));
        }
        Ok(model)
    }
}

/// The path to a list or object in `read` that the model writes as something else.
fn misshapen(read: &Value, written: &Value) -> Option<String> {
    match (read, written) {
        (Value::Object(read), Value::Object(written)) => read.iter().find_map(|(key, value)| {
            Some(format!(".{key}{}", misshapen(value, written.get(key)?)?))
        }),
        (Value::Array(read), Value::Array(written)) => read
            .iter()
            .zip(written)
            .zip(0..)
            .find_map(|((a, b), index)| Some(format!("[{index}]{}", misshapen(a, b)?))),
        (Value::Object(_) | Value::Array(_), _) => Some(String::new()),
        _ => None,
    }
}

fn to_value(model: &impl Serialize) -> Result<Value, EnvelopeError> {
    let mut text = Vec::new();
    serde_path_to_error::serialize(model, &mut serde_json::Serializer::new(&mut text))
        .map_err(EnvelopeError::at)?;
    Value::parse(&String::from_utf8_lossy(&text))
        .map_err(|problem| EnvelopeError::invalid("data", problem))
}

/// The model's envelope. Equal models give equal bytes.
pub fn to_json<T: Versioned>(model: &T) -> Result<String, EnvelopeError> {
    model.validate()?;
    let data = Some(to_value(model)?)
        .filter(|data| data.as_object().is_some())
        .ok_or_else(|| EnvelopeError::invalid("data", "expected an object"))?;
    let fields = [
        ("data", data),
        ("korchestrator_version", LIBRARY_VERSION.into()),
        ("schema_version", i64::from(T::VERSION).into()),
        ("type", T::TYPE.into()),
    ];
    Value::Object(
        fields
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .collect(),
    )
    .written(Style::Canonical)
    .map_err(|problem| EnvelopeError::invalid("data", problem))
}

/// Reads an envelope of type `T`, migrating older data.
pub fn from_json<T: Versioned>(text: &str) -> Result<T, EnvelopeError> {
    Migrations::new().read(text)
}
