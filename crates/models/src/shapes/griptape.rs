//! The names and artifacts in Griptape's objects.

use std::borrow::Cow;

use runlake_json::json::Json;

pub const STRUCTURES: [&str; 3] = ["Agent", "Pipeline", "Workflow"];
/// The type of an output that means failure. The task and the events of a failed run say it finished.
pub const ERROR_ARTIFACT: &str = "ErrorArtifact";
pub const MEMORY_FIELD: &str = "conversation_memory";
/// Artifacts whose value is base64.
const BINARY_ARTIFACTS: [&str; 3] = ["BlobArtifact", "ImageArtifact", "AudioArtifact"];

/// An artifact's value as text.
pub fn artifact_text(artifact: Json<'_>) -> Option<Cow<'_, str>> {
    let kind = artifact.get("type");
    let value = artifact.get("value");
    if let Some(binary) = BINARY_ARTIFACTS.iter().find(|binary| kind.is(binary)) {
        return Some(format!("[{binary}]").into());
    }
    if !kind.is("ListArtifact") {
        return value.text();
    }
    let texts: Vec<_> = value.items().filter_map(artifact_text).collect();
    (!texts.is_empty()).then(|| texts.join("\n").into())
}
