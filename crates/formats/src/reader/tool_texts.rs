//! The columns of `tool_io`, from the arguments and the result of any agent's tool.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed, parse, string_stop};

use super::excerpt::result_text;
use crate::rows::ToolCall;

/// The name of a tool that runs a shell has one of these, as `Bash`, `exec_command` and `run_shell_command` do.
const SHELL_WORDS: [&str; 6] = ["bash", "shell", "exec", "terminal", "run_command", "cmd"];
/// The name of a tool whose `path` is a file's has one of these. That of a search or a listing is a folder's.
const FILE_WORDS: [&str; 7] = [
    "read",
    "write",
    "edit",
    "view",
    "_file",
    "newfile",
    "applieddiff",
];
/// The arguments that name a file, whatever the tool.
const FILE_FIELDS: [&str; 5] = [
    "file_path",
    "filePath",
    "absolute_path",
    "notebook_path",
    "target_file",
];
/// The lines of a patch that name a file.
const PATCH_HEADS: [&str; 3] = ["*** Update File: ", "*** Add File: ", "*** Delete File: "];

pub(super) fn set_texts(call: &mut ToolCall, arguments: Json, result: Json) {
    if result.is_some() {
        call.result = Some(result_text(result, usize::MAX).unwrap_or_default());
    }
    let Some(text) = arguments.text() else {
        return;
    };
    // OpenAI's arguments are JSON inside a string. Other strings, such as a patch, are the one argument.
    let mut nodes = Vec::new();
    let holds_json = arguments.is_string()
        && text.trim_start().starts_with(['{', '['])
        && parse(&text, &mut nodes).is_ok_and(|notes| notes.end >= text.trim_end().len());
    let fields = if holds_json {
        Json::new(&text, &nodes)
    } else {
        arguments
    };

    let name = call.name.as_deref().unwrap_or_default().to_lowercase();
    let is_named_with = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if is_named_with(&SHELL_WORDS) {
        call.command = command(fields);
    }
    let mut path = fields.first_of(&FILE_FIELDS);
    if (is_named_with(&FILE_WORDS) || name == "create")
        && !name.contains("search")
        && !name.contains("list")
    {
        path = path.or(fields.get("path"));
    }
    let paths = match path.name() {
        Some(path) => vec![path.into_owned()],
        None => patched_paths(fields, call.command.as_deref()),
    };
    if !paths.is_empty() {
        call.file_paths = serde_json::to_string(&paths).ok();
        call.file_path = paths.into_iter().next();
    }
    call.arguments = Some(if arguments.is_string() && !holds_json {
        arguments.raw().into()
    } else {
        text.into_owned()
    });
}

fn command(arguments: Json) -> Option<String> {
    if let Some(script) = arguments.str() {
        return command_in_script(&script);
    }
    let command = arguments.first_of(&["command", "cmd", "full_command"]);
    if !command.is_array() {
        return command.str().map(Cow::into_owned);
    }
    let words = Vec::from_iter(command.items().filter_map(Json::str));
    match &words[..] {
        [] => None,
        [_shell, flag, line] if ["-c", "-lc", "-Command"].contains(&&**flag) => {
            Some(line.to_string())
        }
        words => Some(words.join(" ")),
    }
}

/// Codex's newer models write a script that calls the tools, as in `await tools.exec_command({cmd: "ls"})`.
fn command_in_script(script: &str) -> Option<String> {
    let (_, call) = script.split_once("exec_command(")?;
    let (_, rest) = call.split_once("cmd")?;
    let literal = rest
        .trim_start_matches('"')
        .trim_start()
        .strip_prefix(':')?
        .trim_start();
    let mut end = string_stop(literal.strip_prefix('"')?.as_bytes(), 0) + 1;
    while literal.as_bytes().get(end) == Some(&b'\\') {
        end = string_stop(literal.as_bytes(), end + 2);
    }
    Some(Parsed::new(literal.get(..=end)?).root().str()?.into_owned())
}

/// The files of a patch, which is the one argument, or one of them, or is given to `apply_patch` in a shell.
fn patched_paths(arguments: Json, command: Option<&str>) -> Vec<String> {
    let argument = arguments
        .first_of(&["input", "patch", "patchText"])
        .or(arguments)
        .str();
    let in_shell = command.filter(|command| command.starts_with("apply_patch"));
    let Some((before, patch)) = in_shell
        .or(argument.as_deref())
        .and_then(|text| text.split_once("*** Begin Patch"))
    else {
        return Vec::new();
    };
    // In a script the patch is a string, whose line feeds are escaped.
    let line_end = if !before.is_empty() && patch.starts_with(r"\n") {
        r"\n"
    } else {
        "\n"
    };
    let mut paths = Vec::new();
    for line in patch.split(line_end) {
        if let Some(path) = PATCH_HEADS.iter().find_map(|head| line.strip_prefix(head)) {
            paths.push(path.trim().to_owned());
        }
    }
    let mut seen = foldhash::HashSet::default();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}
