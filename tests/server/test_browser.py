"""The web app, in Chromium."""

import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support.running import clearwell, query, write
from support.serving import pipeline, serving, until

expect.set_options(timeout=60_000)

LOADER = """\
from clearwell.blocks import FileIO, data_loader, test


@data_loader
def load_trips(**kwargs):
    print("loading", kwargs["month"])
    return FileIO().load(f"trips_{kwargs.get('year')}-{kwargs.get('month')}.csv")


@test
def test_has_rows(output, *args):
    assert len(output) > 0
"""
TRANSFORMER = """\
from clearwell.blocks import test, transformer


@transformer
def clean(df, *args, **kwargs):
    df = df.rename(columns={"VendorID": "vendor_id"})
    return df[df["fare"] > %d]


@test
def test_fares(output, *args):
    assert (output["fare"] > 0).all(), "a fare is not above zero"
"""


@pytest.fixture(autouse=True)
def only_this_server(page):
    """Every request goes to the server, and the page's own policy blocks nothing that it needs."""
    requests, blocked = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda line: "Security Policy" in line.text and blocked.append(line.text))
    yield
    assert all(url.removeprefix("blob:").startswith("http://127.0.0.1:") for url in requests)
    assert not blocked


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def add_block(page, kind, template, name):
    press(page, f"+ {kind}")
    dialog = page.get_by_role("dialog")
    dialog.locator(f"[value='{template}']").check()
    dialog.get_by_label("Name", exact=True).fill(name)
    press(dialog, "Add block")
    block = page.get_by_role("region", name=name)
    expect(block.locator(".view-lines")).to_contain_text("clearwell.blocks")
    return block


def retype(page, card, text):
    """Paste over all of the code, as typing would be indented and completed."""
    card.locator(".view-lines").click()
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("ControlOrMeta+v")
    expect(card.locator(".state")).to_have_text("Not saved")


def assert_accessible(page):
    """Run axe at a phone's width in the dark, and then at a desk's in the light."""
    for scheme, width in (("dark", 375), ("light", 1280)):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.set_viewport_size({"width": width, "height": 900})
        until(lambda width=width: page.evaluate("document.documentElement.scrollWidth") <= width)
        assert Axe().run(page).response["violations"] == []


def appending(template):
    return template.replace("your_table", "trips").replace('="replace"', '="append"')


def test_the_walk_through_then_three_months_load_once_each(page):
    for month in ("01", "02", "03"):
        write(f"trips_2020-{month}.csv", f"VendorID,day,fare\n1,m{month},7.5\n2,m{month},-1\n")
    with serving() as server:
        page.goto(server.url)
        page.get_by_label("Login token").fill(server.token)
        press(page, "Log in")
        press(page, "+ New Pipeline")
        page.get_by_role("dialog").get_by_label("Name").fill("taxi")
        press(page, "Create")

        loader = add_block(page, "Data loader", "loader/file", "load_trips")
        retype(page, loader, LOADER)
        page.get_by_label("Variables for running a block").fill("year=2020\nmonth=01")
        press(loader, "▶ Run block")
        output = loader.locator(".output")
        expect(output).to_contain_text("test_has_rows passed")
        expect(output).to_contain_text("loading 01")
        expect(output.get_by_role("cell", name="7.5")).to_be_visible()

        clean = add_block(page, "Transformer", "transformer/remove_rows", "clean")
        retype(page, clean, TRANSFORMER % -5)
        press(clean, "▶ Run block")
        output = clean.locator(".output")
        expect(output).to_contain_text("a fare is not above zero")
        retype(page, clean, TRANSFORMER % 0)
        page.keyboard.press("ControlOrMeta+Enter")
        expect(output).to_contain_text("test_fares passed")
        expect(output).to_contain_text("on the checkpoint of load_trips")
        expect(output).not_to_contain_text("loading 01")

        exporter = add_block(page, "Data exporter", "exporter/sqlite", "export")
        retype(page, exporter, appending(Path("taxi/export.py").read_text()))
        press(exporter, "Save")
        expect(exporter.locator(".state")).to_have_text("Saved")
        press(exporter, "▶ Run block")
        expect(exporter.locator(".output")).to_contain_text("nothing was written")

        page.get_by_label("Pipeline", exact=True).get_by_role("link", name="Triggers").click()
        press(page, "+ New Trigger")
        page.get_by_label("Enabled").uncheck()
        press(page, "Save")
        field = page.get_by_label("URL", exact=True)
        expect(field).to_have_value(re.compile("pipeline_runs"))
        url = field.input_value()
        press(page, "Done")
        assert server.call(url).status_code == 403
        press(page, "Enable")
        expect(page.locator(".status.enabled")).to_be_visible()

        page.goto(f"{server.url}/runs")
        for month in ("01", "02", "03"):
            server.call(url, year="2020", month=month).raise_for_status()
        expect(page.locator(".status.succeeded")).to_have_count(3)

    rows = query("warehouse.sqlite", "SELECT vendor_id, day, fare FROM trips ORDER BY day")
    assert rows == [(1, "m01", 7.5), (1, "m02", 7.5), (1, "m03", 7.5)]
    assert Path("taxi/load_trips.py").read_text() == LOADER
    clearwell("run", "taxi", "--var", "year=2020", "--var", "month=01", "--dry-run")


def test_a_run_is_watched_cancelled_and_retried_and_a_change_on_disk_is_kept(page):
    pipeline("p")
    Path("p.hold").touch()
    with serving() as server:
        page.goto(server.link)
        press(page, "Run")
        page.get_by_role("dialog").get_by_label("Variables").fill("month=<i>01</i>")
        press(page, "Start run")
        page.get_by_role("link", name="Log", exact=True).click()
        expect(page.locator(".log")).to_contain_text("reading for manual-")
        expect(page.locator(".chip")).to_have_text("month <i>01</i>")
        press(page, "Cancel run")
        expect(page.locator("h1 .status")).to_have_text("cancelled")
        Path("p.hold").unlink()
        press(page, "Retry")
        expect(page.locator("h1 .status")).to_have_text("succeeded")

        page.get_by_role("link", name="p", exact=True).click()
        press(page, "Backfill")
        page.get_by_label("Values").fill("month=01,,02")
        press(page, "Start backfill")
        expect(page.get_by_role("dialog")).to_contain_text("empty value")
        page.get_by_label("Values").fill("month=01,02")
        press(page, "Start backfill")
        expect(page.locator("td .status.succeeded")).to_have_count(2)

        page.get_by_role("link", name="p", exact=True).click()
        page.get_by_role("link", name="Edit").click()
        retype(page, page, "mine = 1\n")
        write("p.py", "theirs = 2\n")
        press(page, "Save")
        expect(page.locator(".conflict")).to_contain_text("changed on disk")
        press(page, "Load the file on disk")
        expect(page.locator(".view-lines")).to_have_text("theirs = 2")
        assert Path("p.py").read_text() == "theirs = 2\n"

        press(page, "Log out")
        expect(page.get_by_label("Login token")).to_be_visible()


def test_a_file_becomes_a_table_and_its_rejects_are_corrected_by_keyboard(page, app):
    rows = "".join(f"{number},01/02/2024\n" for number in range(1, 40))
    write("visits.csv", f"id,day\n{rows}40,03/04/2024,stray\n")
    page.goto(f"{app.url}/import")
    page.get_by_label("Login token").fill(app.token)
    press(page, "Log in")
    page.get_by_label("Upload a file").wait_for(state="attached")
    page.wait_for_load_state()  # its script listens for the file only from then on
    page.get_by_label("Upload a file").set_input_files("visits.csv")
    page.get_by_role("button", name="day first").click()
    expect(page.get_by_role("cell", name="2024-02-01").first).to_be_visible()
    assert_accessible(page)
    press(page, "Save and run")
    expect(page.locator("h1 .status")).to_have_text("succeeded")

    page.get_by_role("link", name="Correct", exact=True).click()
    page.get_by_label("id, line 41").focus()
    page.keyboard.type("40")
    page.keyboard.press("Tab")
    page.keyboard.type("03/04/2024\n")
    press(page, "Check the corrected rows")
    expect(page.locator("td .status")).to_have_text("would pass")
    assert_accessible(page)
    press(page, "Load those that pass")
    press(page, "Load")
    expect(page.get_by_role("heading", name="2 corrections")).to_be_visible()
    expect(page.locator("h1 .status")).to_have_text("succeeded")
    assert query("visits.db", "SELECT count(*), max(day) FROM visits") == [(40, "2024-04-03")]

    page.get_by_role("link", name="Runs", exact=True).click()
    link = page.get_by_role("link", name="corrections-").first
    link.focus()
    run_id = app.run(app.start("visits"))["run_id"]
    expect(page.get_by_role("link", name=run_id)).to_be_visible()
    expect(link).to_be_focused()
    for path in ("/runs", "/pipelines/visits?tab=schedule", "/connections"):
        page.goto(app.url + path)
        assert_accessible(page)


def test_a_draft_and_a_running_block_outlive_the_page_and_the_login(page, app):
    write("kept/blocks.yaml", "blocks: {load: []}")
    write("kept/load.py", LOADER)
    page.goto(app.link)
    page.goto(f"{app.url}/edit?path=kept")
    block = page.get_by_role("region", name="load")
    retype(page, block, "print('begun')\nwhile True: pass\n")
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="+ Data loader")).to_be_focused()
    page.reload()
    expect(block.locator(".view-lines")).to_contain_text("begun")

    page.context.clear_cookies()
    press(block, "▶ Run block")
    page.get_by_label("The token that the server printed").fill(app.token)
    press(page, "Log in")
    expect(block.locator(".output")).to_contain_text("on line 2")
    page.reload()
    expect(block.locator(".log")).to_have_text("begun")
    assert_accessible(page)
    press(block, "Stop")
    expect(block.locator(".verdicts")).to_contain_text(re.compile(r"stopped\s+on line 2"))

    retype(page, block, "def (:\n")
    page.keyboard.press("ControlOrMeta+s")
    expect(block.locator(".mistake")).to_contain_text("Line 1: invalid syntax")
