"""The report in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from values import call

SCRIPT = "</script><script>document.title = 'ran'</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def opened(browser, lake, *arguments, width=1280):
    """The page, once it has drawn with no error, no request and no sideways scrolling."""
    file, problems = lake.folder / "report.html", []
    lake.run("report", "-o", file, *arguments)
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    page.on("console", problems.append)
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))
    page.goto(file.as_uri())
    assert problems == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


@pytest.mark.parametrize("width", [1280, 375])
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
    page = opened(browser, lake)
    assert SCRIPT in page.locator("section", has_text="Dearest runs").text_content()
    assert page.title() == "Agent usage report"


@pytest.mark.parametrize(("days", "models"), [(0, 1), (1, 1), (730, 40)])
def test_any_amount_of_data_draws(browser, lake, days, models):
    lake.ingest({}, *(call(day, f"model-{day % models}", 1784534400 + day * 86_400) for day in range(days)))
    assert opened(browser, lake, width=375).locator("canvas").count() == (3 if days else 0)
