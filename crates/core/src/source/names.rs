//! What a file's name says of its content.

use runlake_formats::formats::agents;

const JSON_EXTENSIONS: [&str; 4] = ["json", "jsonl", "ndjson", "jsonlines"];
const BINARY_EXTENSIONS: [&str; 4] = ["pb", "binpb", "protobuf", "parquet"];

/// The credentials and settings that many programs keep beside their logs. Each coding agent names its own too.
const PRIVATE_FILES: [&str; 3] = ["auth.json", "credentials.json", "settings.json"];

/// A file's name without folder and extensions, which moving, compressing and rotating keep.
pub(crate) fn file_stem(source: &str) -> &str {
    let name = source
        .rsplit(std::path::is_separator)
        .next()
        .unwrap_or_default();
    let end = known_extension(name, &JSON_EXTENSIONS)
        .or_else(|| name.rfind('.'))
        .filter(|&end| end > 0);
    &name[..end.unwrap_or(name.len())]
}

/// What a file in a folder must hold to be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    /// Its name says that it holds records.
    Always,
    /// It is named `.log`, and most such files are text.
    Json,
    /// It is CSV, or has no extension as Firehose's and LiteLLM's objects do. So do many files that are no logs.
    KnownFormat,
}

/// Whether the file at `path` is read when it is found in a folder.
pub(super) fn condition(path: &str) -> Option<Condition> {
    let name = path.rsplit(std::path::is_separator).next()?;
    // A backup has a further ending, but `.jsonl` is a log.
    let is_copy_of = |known: &&str| {
        name.strip_prefix(known)
            .is_some_and(|rest| !rest.starts_with('l'))
    };
    let mut private_files = PRIVATE_FILES
        .iter()
        .chain(agents().flat_map(|agent| agent.private_files));
    // macOS leaves a `._` file beside each one on other disks, and Hadoop a checksum.
    if name.starts_with("._") || name.ends_with(".crc") || private_files.any(is_copy_of) {
        return None;
    }
    let steps = Vec::from_iter(path.split(std::path::is_separator));
    if agents().any(|agent| (agent.is_beside_sessions)(&steps)) {
        return None;
    }
    let has = |known: &[&str]| known_extension(name, known).is_some();
    let is_of_git = steps.contains(&".git");
    if has(&JSON_EXTENSIONS) || has(&BINARY_EXTENSIONS) || is_database(name) {
        Some(Condition::Always)
    } else if has(&["log"]) {
        Some(Condition::Json)
    } else if has(&["csv"]) {
        Some(Condition::KnownFormat)
    } else {
        let stem = name.trim_end_matches(".gz").trim_end_matches(".zst");
        (!stem.contains('.') && !is_of_git).then_some(Condition::KnownFormat)
    }
}

/// Whether it is named as a coding agent names its database.
fn is_database(name: &str) -> bool {
    let mut readers = agents().filter_map(|agent| agent.database.as_ref());
    readers.any(|reader| fits_pattern(name, reader.file_name))
}

/// Whether `name` is `pattern`, in which one `*` stands for any text.
pub(super) fn fits_pattern(name: &str, pattern: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    }
}

/// Where one of the `known` extensions starts in a name, whatever follows it (`.gz`, `.1`, `-20260720`).
fn known_extension(name: &str, known: &[&str]) -> Option<usize> {
    name.match_indices('.').map(|(at, _)| at).find(|&at| {
        let extension = name[at + 1..].split(['.', '-']).next().unwrap_or_default();
        known
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}
