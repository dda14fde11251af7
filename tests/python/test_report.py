"""The report in headless Chromium."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from values import call

SCRIPT = "</script><script>document.title = 'ran'</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def opened(browser, lake, *arguments, width=1280, height=900):
    """The page, once it has drawn with no error, no request and no sideways scrolling."""
    file, problems = lake.folder / "report.html", []
    lake.run("report", "-o", file, *arguments)
    page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
    page.on("console", problems.append)
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))
    page.goto(file.as_uri())
    assert problems == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


@pytest.mark.parametrize("width", [1280, 390])
def test_the_charts_add_up_to_the_table(browser, sample, width):
    page = opened(browser, sample, "--since", "2026-07-13", width=width)
    [[cost]] = sample.rows("SELECT sum(cost_usd) FROM usage WHERE created_at >= '2026-07-13'")
    assert f"${cost:,.2f}" in page.inner_text("#totals")
    bars = page.evaluate("Chart.getChart(document.querySelector('canvas')).data.datasets.flatMap(set => set.data)")
    assert sum(bars) == pytest.approx(cost)
    assert {"Cost by project", "Dearest runs", "Failed runs", "Not in the cost"} <= set(
        page.locator("h2").all_inner_texts()
    )


def test_a_script_in_a_title_is_shown_as_text(browser, lake):
    line = {"sessionId": "s", "cwd": "/<b>", "timestamp": "2026-07-20"}
    answer = {"id": "m", "model": SCRIPT, "usage": {"input_tokens": 5}}
    lake.ingest(
        line | {"type": "user", "uuid": "a", "message": {"role": "user", "content": SCRIPT}},
        line | {"type": "assistant", "uuid": "b", "message": answer},
    )
    page = opened(browser, lake, "--titles")
    assert page.locator("section", has_text="Dearest runs").last.text_content().count(SCRIPT) == 2
    assert page.title() == "Agent usage report"


@pytest.mark.parametrize(("days", "models"), [(0, 1), (1, 1), (730, 40)])
def test_any_amount_of_data_draws(browser, lake, days, models):
    lake.ingest({}, *(call(day, f"model-{day % models}", 1784534400 + day * 86_400) for day in range(days)))
    assert opened(browser, lake, width=375).locator("canvas").count() == (3 if days else 0)


def figures(section):
    """For each row of its table, the first cell and the figures."""
    rows = section.evaluate(
        "section => [...section.querySelectorAll('tbody tr, tfoot tr')]"
        ".map(row => [...row.querySelectorAll('td > span')].map(cell => cell.textContent))"
    )
    return [
        [name, *(float(re.sub("[$,%+]", "", cell).replace("–", "0").replace("<0.01", "0")) for cell in rest)]
        for name, *rest in rows
    ]


def test_every_table_adds_up_and_no_cell_is_cut(browser, sample):
    page = opened(browser, sample, "--since", "2026-07-01", "--until", "2026-08-01", width=390)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    where = "created_at >= '2026-07-01' AND created_at < '2026-08-01'"
    [headline] = sample.rows(f"SELECT count(*), sum(total_tokens), sum(cost_usd) FROM usage WHERE {where}")
    checked = 0
    for section in page.locator("table:has(tfoot)").all():
        *rows, total = figures(section)
        headings = section.locator("th").all_text_contents()
        for place in (place for place, heading in enumerate(headings) if place and heading != "Rate"):
            assert sum(row[place] for row in rows) == pytest.approx(total[place], abs=0.005 * len(rows)), headings
        if headings[1:] == ["Calls", "Tokens", "Cost"]:
            checked += 1
            assert total[1:] == pytest.approx(headline, abs=0.005)
            costs = section.locator("td:last-child > span").all_text_contents()
            assert len({len(cost.split(".")[1]) for cost in costs if "." in cost}) == 1
    assert checked > 8
    cut = "box => box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1"
    assert page.evaluate(f"[...document.querySelectorAll('section, td, th')].filter({cut}).length") == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    [[run_id]] = sample.rows(
        f"SELECT run_id FROM usage WHERE {where} AND run_id > '' GROUP BY 1 ORDER BY -sum(cost_usd) LIMIT 1"
    )
    assert page.get_by_text(f"runlake show {run_id}").last.is_visible()
    assert {"Change from the period before", "Latency by model"} <= set(page.locator("h2").all_inner_texts())


def test_a_tool_that_always_fails_is_never_left_out(browser, lake):
    def use(number, tool):
        span = {"traceId": "ab", "spanId": f"{number + 1:x}", "name": tool, "status": {"code": 2}, "scope": {}}
        return span | {"endTimeUnixNano": "1", "attributes": {"gen_ai.operation.name": "execute_tool"}}

    lake.ingest(*(use(number, f"tool-{number % 12}") for number in range(24)), use(24, "rare"))
    assert "rare" in opened(browser, lake).locator("section", has_text="Failed tool calls").inner_text()


def test_an_empty_range_is_named(browser, sample):
    page = opened(browser, sample, "--since", "2020", "--until", "2021")
    assert page.inner_text("#scope") == "No calls from 2020-01-01 to before 2021-01-01 (UTC)."


def test_hours_follow_the_clocks_and_charts_go_by_provider(browser, lake):
    midnight = 1792879200  # in Berlin on 2026-10-25, when 02:00 comes twice
    lake.ingest(call(0, "gpt-4o", midnight + 3600), call(1, "gpt-4o", midnight + 5 * 3600))
    page = opened(browser, lake, "--tz", "Europe/Berlin", "--by", "provider")
    chart = page.evaluate(
        "(({labels, datasets}) => [labels, datasets[0].label])(Object.values(Chart.instances)[0].data)"
    )
    hours = ["01:00 GMT+2", "02:00 GMT+2", "02:00 GMT+1", "03:00 GMT+1", "04:00 GMT+1"]
    assert chart == [[f"10-25 {hour}" for hour in hours], "openai"]


MONDAY = 1783324800  # 2026-07-06, 08:00 UTC


def run_of(number, service, day, calls, tokens):
    """The spans of one trace."""
    for step in range(calls):
        start = (MONDAY + day * 86_400 + step) * 10**9
        counts = {"gen_ai.usage.input_tokens": tokens + 100 * step, "gen_ai.usage.output_tokens": 50}
        yield {
            "traceId": f"{number + 1:032x}",
            "spanId": f"{step + 1:016x}",
            "name": "chat",
            "scope": {},
            "resource": {"attributes": {"service.name": service}},
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + 10**8),
            "attributes": {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", **counts},
        }


def five_weeks(*jump):
    """`steady` costs most in all, and `jump` has the runs of `checkout` in the third week: how many, and how large."""
    runs = [("steady", day, 4, 90_000) for day in range(35)]
    runs += [(f"small-{day % 20}", day, 1, 1_000) for day in range(35)]
    runs += [("checkout", day, 2, 2_000) for day in range(35)]
    runs += [("checkout", 14 + number % 7, *jump[1:]) for number in range(jump[0])]
    return [span for number, run in enumerate(runs) for span in run_of(number, *run)]


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (360, 740)])
@pytest.mark.parametrize(
    ("jump", "shape"), [((700, 2, 2_000), "Spread over many runs"), ((3, 20, 50_000), "A few large runs")]
)
def test_a_jump_is_traced_from_the_first_screen(browser, lake, width, height, jump, shape):
    lake.ingest(*five_weeks(*jump))
    page = opened(browser, lake, width=width, height=height)
    assert page.inner_text(".lead").startswith("Week of 2026-07-20")
    rise = page.locator("article").first
    for words in ["checkout: +$7.", shape, "uncached input", "gpt-4o", "runlake show"]:
        place = rise.get_by_text(words).first.bounding_box()
        assert place["y"] + place["height"] <= height, words
    assert min(cell.bounding_box()["width"] for cell in page.locator("#changes td:first-child").all()) > 200


def test_the_reader_picks_a_period_and_a_label_and_opens_the_rest(browser, lake):
    lake.ingest(*five_weeks(3, 20, 50_000))
    page = opened(browser, lake)
    [[cost]] = lake.rows("SELECT sum(cost_usd) FROM usage WHERE created_at::date = '2026-07-21'")
    day = page.locator("optgroup[label='By day'] option", has_text="2026-07-21").get_attribute("value")
    page.get_by_label("Period").select_option(day)
    page.get_by_label("By", exact=True).select_option(label="model")
    assert f"2026-07-21: ${cost:.2f}" in page.inner_text(".lead")
    assert figures(page.locator("#changes table").last)[0][0] == "gpt-4o"

    services = page.locator("section", has_text="Cost by service")
    services.get_by_role("button").click()
    assert len(figures(services)) == 22 + 1
    page.emulate_media(media="print")
    assert page.locator("section", has_text="Total by month").get_by_text("2026-08").is_visible()


def test_failed_calls_are_shown_by_service(browser, lake):
    spans = [span for number in range(200) for span in run_of(number, "checkout", 0, 1, 100)]
    for span in spans[:150]:
        span["attributes"] = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
        span["status"] = {"code": 2, "message": "429 Too Many Requests"}
    lake.ingest(*spans)
    page = opened(browser, lake)
    assert "150 (75%)" in page.inner_text("#totals")
    failed = page.locator("section", has_text="Failed model calls")
    assert figures(failed)[0] == ["checkout · gpt-4o", 200, 150, 75]


def test_a_page_to_mail_has_no_prompt_or_jargon_and_its_commands_run(browser, lake):
    logs = lake.folder / "my logs.jsonl"
    line = {"sessionId": "s", "timestamp": "2026-07-20"}
    answer = {"id": "m", "model": "claude-haiku-4-5", "usage": {"input_tokens": 5}}
    records = [
        line | {"type": "user", "uuid": "a", "message": {"role": "user", "content": "Plan the takeover"}},
        line | {"type": "assistant", "uuid": "b", "message": answer},
        call(1, "unheard-of"),
    ]
    logs.write_text("\n".join(map(json.dumps, records)))
    page = opened(browser, lake, "--from", logs)
    assert "takeover" not in page.content()
    notes = page.inner_text("section.notes")
    assert "no cache count" in notes
    assert not set("`[_") & set(notes)
    _, *arguments = shlex.split(page.get_by_text("runlake show").first.inner_text())
    assert (
        "takeover" in subprocess.run([lake.command[0], *arguments], capture_output=True, text=True, check=True).stdout
    )


def test_a_small_new_service_among_hundreds_and_a_rise_of_the_whole_range_are_found(browser, lake):
    runs = [(f"service-{number}", day, 1, 30_000) for number in range(300) for day in (0, 7, 14, 21)]
    runs += [("new", day, 1, 10_000) for day in range(14, 21)]
    lake.ingest(*(span for number, run in enumerate(runs) for span in run_of(number, *run)))
    for arguments, period in [
        ([], "Week of 2026-07-20"),
        (["--since", "2026-07-20", "--until", "2026-07-27"], "The whole"),
    ]:
        page = opened(browser, lake, *arguments)
        assert page.inner_text(".lead").startswith(period)
        assert page.locator("article h3").first.inner_text().startswith("new: +$0.17")
