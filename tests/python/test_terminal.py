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


def test_a_table_never_wraps_or_cuts_an_id(sample):
    [[run_id]] = sample.rows("SELECT max(run_id) FROM runs WHERE format = 'codex'")
    for columns in ["run_id, title", "*"]:
        shown = spawn(sample, "sql", f"SELECT {columns} FROM runs WHERE run_id = '{run_id}'").read()
        assert run_id in shown and max(map(len, shown.splitlines())) <= 60


def test_the_prompt_completes_names_and_expands_rows(sample):
    prompt = spawn(sample, "sql")
    for typed, answer in [("\\x", "whole"), ("SELECT repeat('ab', 50) AS text FROM failed_c\t;", "text  " + "ab" * 50)]:
        prompt.expect("runlake> ")
        prompt.sendline(typed)
        prompt.expect_exact(answer)
    prompt.close()


def test_a_long_run_is_paged(sample):
    [[run_id]] = sample.rows("SELECT run_id FROM runs ORDER BY calls DESC LIMIT 1")
    command = [*map(str, sample.command), "show", run_id]
    paged = pexpect.spawn(command[0], command[1:], dimensions=(10, 60), env={"PAGER": "/usr/bin/tr a-z A-Z"}).read()
    assert paged.startswith(b"RUN ")
