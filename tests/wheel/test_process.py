"""Threads, signals, forks and stacks. Each script runs in a process of its own, which a fault may hang or crash."""

import signal
import subprocess
import sys
import sysconfig
import textwrap

import pytest

ENDLESS = "SELECT count(*) FROM generate_series(1, 1000000000000) AS n WHERE n % 7 = 9"
LARGE = "SELECT n, repeat('x', 100) FROM generate_series(1, {}) AS n"


def run(code, *arguments):
    script = "import os, signal, sys, threading, pyarrow, runlake\n" + textwrap.dedent(code)
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    "work",
    [
        f"store.sql({ENDLESS!r})",
        f"store.export(sys.argv[1], queries={{'q': {ENDLESS!r}}})",
        "store.ingest(sys.argv[2])",
    ],
)
def test_long_work_frees_the_gil_shows_progress_and_stops_at_ctrl_c(work, tmp_path):
    done = run(
        f"""
        def write_for_ever():
            with open(sys.argv[2], "w") as pipe:
                while True:
                    print('{{"a": 1}}', file=pipe, flush=True)
                    threading.Event().wait(0.05)

        os.mkfifo(sys.argv[2])
        threading.Thread(target=write_for_ever, daemon=True).start()
        store = runlake.open(sys.argv[1] + "-store", progress=True)
        # The timer's thread can run only if the work has let go of the GIL.
        threading.Timer(2.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {work}
        except KeyboardInterrupt:
            print(store.sql("SELECT 'stopped'").to_arrow()[0][0])
        """,
        tmp_path / "out",
        tmp_path / "pipe",
    )
    assert done.stdout == "stopped\n"
    assert "ing: 1 s" in done.stderr


def test_a_progress_function_gets_the_bytes_and_can_stop_the_work(tmp_path):
    import runlake

    def progress(done, total):
        if done:
            raise OverflowError(done, total)

    log = tmp_path / "log.jsonl"
    log.write_text("".join(f'{{"n": {number}}}\n' for number in range(300_000)))
    with pytest.raises(OverflowError) as stopped:
        runlake.read(log, progress=progress)
    assert 0 < stopped.value.args[0] <= stopped.value.args[1] == log.stat().st_size


def test_all_works_in_the_child_of_a_fork_and_in_its_parent_afterwards(sample_data, tmp_path):
    done = run(
        f"""
        def work(name):
            own = runlake.read(sys.argv[1])
            store.ingest({{"name": name}})
            exported = store.export(f"{{sys.argv[2]}}/{{name}}", "usage")[0].rows
            calls = [sum(each.usage().to_arrow()["calls"].to_pylist()) for each in (own, store)]
            print(name, exported, *calls, len(pyarrow.table(large)), flush=True)

        store = runlake.read(sys.argv[1])
        store.export(sys.argv[2] + "/before")
        large = store.sql({LARGE.format(300_000)!r})
        if os.fork() == 0:
            work("child")
            sys.exit()
        assert os.wait()[1] == 0
        work("parent")
        """,
        sample_data,
        tmp_path,
    )
    assert done.stdout == "child 226 226 226 300000\nparent 226 226 226 300000\n"


def test_a_deep_query_needs_little_of_the_callers_stack():
    done = run(
        """
        def work():
            deep = " + ".join(["n"] * 150)
            store = runlake.read()
            print(len(store.sql(f"SELECT {deep} AS sum, repeat('x', 2500) FROM generate_series(1, 9000) AS n").columns))
            print(len(store.sql(" UNION ALL ".join(["SELECT 1"] * 100)).to_arrow()))
            try:
                store.sql("SELECT " + "(" * 5000 + "1" + ")" * 5000)
            except runlake.InvalidError:
                print("refused")

        threading.stack_size(256 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        """
    )
    assert done.stdout == "2\n100\nrefused\n"


def test_threads_share_a_store():
    from concurrent.futures import ThreadPoolExecutor

    import runlake

    store = runlake.read()
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda number: store.ingest({"n": number}).new, range(24))) == 24
    assert store.sql("SELECT count(*) FROM documents").to_arrow()[0][0].as_py() == 24


def test_the_command_hears_ctrl_c_itself(tmp_path):
    command = [sysconfig.get_path("scripts") + "/runlake", "receive", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as receiver:
        assert "OTEL" in receiver.stdout.readline()
        receiver.send_signal(signal.SIGINT)
        assert "Traceback" not in receiver.communicate(timeout=60)[1]
        assert receiver.returncode == 0
