"""The month-end workbook, read back by openpyxl."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import pytest


def test_two_commands_give_last_months_workbook_in_berlin_time(lake):
    this_month = datetime.now(ZoneInfo("Europe/Berlin")).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    last_month = (this_month - timedelta(days=1)).replace(day=1)
    second = timedelta(seconds=1)
    calls = [
        ("ines", "gpt-4o", last_month - second),
        ("ines", "gpt-4o", last_month),
        ("ines", "gpt-4o", this_month - second),
        ("ines", "gpt-4o", this_month),
        ("omar", "gpt-4o-mini", last_month),
        ("zoe", "tide-7b", last_month),
    ]
    lake.ingest(
        *(
            {"id": f"chatcmpl-{number:020}", "call_type": "acompletion", "spend": 0, "user": user, "model": model}
            | {"startTime": time.isoformat(), "prompt_tokens": 100_000, "completion_tokens": 0}
            for number, (user, model, time) in enumerate(calls)
        )
    )
    teams, book = lake.folder / "teams.csv", lake.folder / "cost.xlsx"
    teams.write_text("Teams;\n\nUser;Team\nInes;Maps\nomar;=1+1\n", encoding="utf-8-sig")

    lake.run("label", "--map", teams)
    month = ["--since", "last-month", "--until", "this-month", "--tz", "Europe/Berlin"]
    lake.run("usage", "--by", "team,model", *month, "-o", book)

    sheet = openpyxl.load_workbook(book).active
    header, *rows = sheet.iter_rows(values_only=True)
    cost = header.index("cost_usd")
    assert [(*row[:4], row[cost]) for row in rows[:4]] == [
        ("=1+1", "gpt-4o-mini", 1, 100_000, pytest.approx(0.015)),
        ("Maps", "gpt-4o", 2, 200_000, pytest.approx(0.5)),
        ("(none)", "tide-7b", 1, 100_000, None),
        ("total", None, 4, 400_000, pytest.approx(0.515)),
    ]
    assert sheet["A2"].data_type == "s" and "$" in sheet.cell(2, cost + 1).number_format
    notes = " ".join(row[0] or "" for row in rows[4:])
    assert f"from {last_month:%F} to before {this_month:%F} (Europe/Berlin)" in notes and "1 call unpriced" in notes


def test_a_querys_workbook_keeps_numbers_times_and_texts_apart(lake):
    lake.ingest({"title": "a"})
    book = lake.folder / "result.xlsx"
    query = """SELECT '=1+1' AS formula, '007' AS code, 12 AS count, 1234567890123456789 AS id, 0.125 AS share,
        'NaN'::float8 AS odd, true AS flag, NULL AS nothing, '2026-07-20 10:30:15Z'::timestamptz AS time,
        '2026-07-20'::date AS day, '1800-01-01'::date AS early, ARRAY[1, 2] AS list, repeat('é', 40000) AS long"""
    lake.run("sql", query, "-o", book)

    sheet = openpyxl.load_workbook(book).active
    header, (*row, long) = sheet.iter_rows(values_only=True)
    assert header[:2] == ("formula", "code") and sheet["A2"].data_type == "s"
    assert row[:8] == ["=1+1", "007", 12, "1234567890123456789", 0.125, "NaN", True, None]
    assert row[8:] == [datetime(2026, 7, 20, 10, 30, 15), datetime(2026, 7, 20), "1800-01-01", "[1, 2]"]
    assert long.startswith("ééé") and long.endswith("from 40,000 characters]")
