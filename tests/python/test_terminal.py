"""The command on a terminal of 60 columns."""

import pexpect


def spawn(lake, *arguments):
    program, *rest = map(str, [*lake.command, *arguments])
    return pexpect.spawn(program, rest, dimensions=(24, 60), encoding="utf-8", timeout=120, env={"TERM": "xterm"})


def test_the_prompt_lists_tables_and_remembers(sample):
    for lines in [
        [("\\d", "tool_calls"), ("SELECT * FROM usge;", "did you mean"), ("SELECT 6 * 7;", "42")],
        [("\x1b[A", "42")],
    ]:
        prompt = spawn(sample, "sql")
        for typed, answer in [*lines, ("\\q", pexpect.EOF)]:
            prompt.expect("runlake> ")
            prompt.sendline(typed)
            prompt.expect(answer)
        assert prompt.wait() == 0


def test_wide_text_is_cut_and_control_characters_are_shown(lake):
    lake.ingest({"title": "\x1b[2J\x9b" + "x" * 150})
    table = spawn(lake, "sql", "SELECT title FROM documents").read()
    assert "xxx…" in table and max(map(len, table.splitlines())) <= 60
    for output in ["table", "csv", "json"]:
        assert not {"\x1b", "\x9b"} & set(spawn(lake, "sql", "--format", output, "SELECT title FROM documents").read())


def test_ingest_shows_progress(lake):
    (lake.folder / "log.json").write_text("{}")
    assert "2 B/2 B" in spawn(lake, "ingest", lake.folder / "log.json").read()
