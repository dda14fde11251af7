//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::World;

/// The events of a few runs of one structure.
pub fn write(world: &mut World) {
    let structure = world.id();
    let mut log = Vec::new();
    for _ in 0..world.up_to(3) {
        let artifact =
            |id: String| json!({"type": "TextArtifact", "value": format!("Text {id}"), "id": id});
        let input = artifact(world.id());
        log.push(json!({"type": "StartStructureRunEvent", "id": world.id(), "timestamp": world.tick(), "meta": {}, "structure_id": structure, "input_task_input": input}));
        for call in world.calls(false) {
            log.push(json!({"type": "FinishPromptEvent", "id": call.id, "timestamp": call.start, "meta": {}, "model": "gpt-4o", "result": "so",
                "input_token_count": call.input, "output_token_count": call.output}));
        }
        log.push(json!({"type": "FinishStructureRunEvent", "id": world.id(), "timestamp": world.tick(), "meta": {}, "structure_id": structure,
            "output_task_input": input, "output_task_output": artifact(world.id())}));
    }
    world.logs.push(log);
}
