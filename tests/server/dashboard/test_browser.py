"""The pages in Chromium."""

import re
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import qfraud
from benchmarks.deployment.browser import ADDRESS, chromium
from benchmarks.deployment.processes import LOOPBACK
from benchmarks.deployment.site import Site
from qfraud_server.dashboard.settings import TOKEN_VARIABLE
from qfraud_server.provision.folder import provision
from qfraud_server.provision.settings import ProvisionSettings
from tests.support.tables import transactions

pytestmark = pytest.mark.browser
expect.set_options(timeout=90_000)

MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
POINTS = "() => document.querySelector('#round-charts .plot')?.data?.[0].x.at(-1) ?? 0"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails its test if it logs an error, or asks for anything beyond this machine."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(90_000)
    errors, hosts = [], set()
    context.on("console", lambda line: line.type == "error" and errors.append(line.text))
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield context.new_page()
    context.close()
    assert errors == []
    assert hosts <= {LOOPBACK, None}


def effects(page):
    """Alerts, fraud caught and net benefit."""
    texts = page.locator("#effects dd:not(.note)").all_inner_texts()
    return [float(re.sub("[,%]", "", text)) for text in texts]


def test_a_live_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, token := "a-token-for-this-test")
    with Site(tmp_path, 3, 10_000) as site:
        provision(site.kits, ProvisionSettings(client=(MARKUP,)))
        files = site.files
        site.files = lambda name: files("bank-01" if name == MARKUP else name)
        site.out = lambda name: tmp_path / "banks" / re.sub(r"\W", "", name)
        start = site.start
        site.start = lambda name, *command: start(re.sub(r"\W", "", name), *command)
        options = "--clients", 4, "--lost-after", 3, "--dashboard-listen", f"{LOOPBACK}:0"
        server = site.server(*options)
        server.wait_for(ADDRESS)
        page.goto(re.findall(ADDRESS, server.output)[0])
        expect(page.locator("#headline")).to_have_text("Waiting for clients: 0 of 4 are here")
        assert token not in page.url
        page.evaluate("() => { window.sameLoad = true }")

        victim = [site.client(name) for name in (*site.names, MARKUP)][-1]
        for _ in range(2):
            page.wait_for_function(f"() => ({POINTS})() > {page.evaluate(POINTS)}")
        expect(page.locator("#headline")).to_contain_text("Training round")
        expect(page.locator("#privacy")).to_contain_text("only sums")
        row = page.locator("#clients tbody tr", has_text=MARKUP)
        expect(row).to_contain_text("exact")

        victim.kill()
        expect(row.locator(".pill")).to_have_text("lost")
        expect(page.locator("#troubles")).to_contain_text(f"Lost: {MARKUP}")
        page.wait_for_function(f"() => ({POINTS})() > {page.evaluate(POINTS)}")
        site.client(MARKUP)
        expect(row.locator(".pill")).to_have_text("back")
        page.select_option("#log-client", MARKUP)
        expect(page.locator("#log")).to_contain_text(f"{MARKUP} is lost")
        expect(page.locator("#log")).not_to_contain_text("validation loss")

        page.locator("#slider").press("Home")
        assert effects(page)[:2] == [10_000, 100]
        assert page.evaluate("() => [window.sameLoad, window.ran]") == [True, None]
        server.send(signal.SIGTERM)
        expect(page.locator("#state")).to_have_text("stopped")
        page.close()
        assert server.exit_code() == 0
        assert not any(token.encode() in path.read_bytes() for path in site.run.iterdir())


def test_the_slider_counts_what_the_model_would_flag(page, finished, serve_folders):
    folder, rows = finished / "runs" / "first", transactions()[-300:]
    page.goto(serve_folders(folder))
    expect(page.locator("#state")).to_have_text("finished")
    page.fill("#fraud-cost", "100")
    page.fill("#alert-cost", "7")
    flagged, fraud = qfraud.load(folder, refit=False).predict(rows), rows.Class.to_numpy() == 1
    benefit = 1e4 * (100 * (flagged & fraud).mean() - 7 * flagged.mean())
    reported = effects(page)
    assert reported == pytest.approx(
        [1e4 * flagged.mean(), 100 * flagged[fraud].mean(), benefit], 0.01
    )

    page.locator("#detection-charts").scroll_into_view_if_needed()
    page.locator("#slider").press("Home")
    assert effects(page) == pytest.approx([1e4, 100, 1e4 * (100 * fraud.mean() - 7)], abs=1)
    page.wait_for_function("() => document.querySelector('#detection .plot')?.data?.[1].x[0] === 1")
    page.locator("#slider").press("End")
    assert effects(page)[0] < reported[0]
    page.click("#best")
    assert effects(page)[2] >= reported[2]
    page.click("#reset")
    assert effects(page) == reported

    expect(page.locator("#model")).to_have_attribute("href", re.compile("^blob:"))
    with page.expect_download() as download:
        page.click("text=Download the model")
    assert download.value.path().read_bytes() == (folder / "model.qfraud").read_bytes()
    with page.context.expect_page() as opened:
        page.click("text=Open the report")
    expect(opened.value.locator(".js-plotly-plot")).to_have_count(6)


def test_runs_are_compared_and_opened_on_a_phone(page, finished, serve_folders, tmp_path):
    page.set_viewport_size({"width": 390, "height": 844})
    page.emulate_media(color_scheme="dark")
    (empty := tmp_path / "<img src=x>").mkdir()
    page.goto(serve_folders(finished / "runs", empty))
    expect(page.locator("#runs a")).to_have_text(
        [re.compile(f"{n}$") for n in ("first", "second", "x>")]
    )
    expect(page.locator("#compared-charts .plot").first.locator(".js-line")).to_have_count(2)
    page.click("#runs a >> nth=1")
    expect(page.locator("#detail")).to_contain_text("of 2 was kept")
    page.locator("#round-charts").scroll_into_view_if_needed()
    expect(page.locator("#round-charts .js-line").first).to_be_attached()
    assert page.evaluate("() => document.documentElement.scrollWidth") == 390
    page.select_option("#run-choice", index=3)
    expect(page.locator("#headline")).to_have_text("No run here yet")


def test_text_in_an_explanations_chart_stays_text(page, finished, tmp_path):
    table = transactions().assign(Channel="<b>bold</b> %{x}")
    detector = qfraud.load(finished / "runs" / "first")
    detector.explain(table, row=table.TransactionID[0]).save(tmp_path / "why.html")
    page.goto((tmp_path / "why.html").as_uri())
    expect(page.locator(".ytick", has_text="Channel = <b>bold</b> %{x}")).to_have_count(1)
