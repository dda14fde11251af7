//! The `project` label of a coding agent's session: the folder that it began in.

const SEPARATORS: [char; 2] = ['/', '\\'];

/// The last folder of a working directory on any system, less any worktree part.
pub(crate) fn project(cwd: &str) -> Option<&str> {
    let mut name = None;
    let mut steps = cwd
        .split(SEPARATORS)
        .filter(|step| !step.is_empty())
        .peekable();
    while let Some(step) = steps.next() {
        if step == ".worktrees" || (step == ".claude" && steps.peek() == Some(&"worktrees")) {
            break;
        }
        name = Some(step);
    }
    name
}

/// The start of `cwd` that Claude Code named the transcript's folder after, if `source` still lies in that folder.
pub(crate) fn start_by_folder<'a>(cwd: &'a str, source: &str) -> Option<&'a str> {
    let mut folders = source.rsplit(SEPARATORS).skip(1).take(4);
    folders.find_map(|folder| {
        let mut characters = cwd.chars();
        let spelled = |character: char| {
            if character.is_ascii_alphanumeric() {
                character
            } else {
                '-'
            }
        };
        let fits = folder.len() > 1
            && folder
                .chars()
                .all(|wanted| characters.next().map(spelled) == Some(wanted));
        let rest = characters.as_str();
        (fits && (rest.is_empty() || rest.starts_with(SEPARATORS)))
            .then(|| &cwd[..cwd.len() - rest.len()])
    })
}
