import csv
import json
import shutil
import urllib.error
import urllib.request
from urllib.parse import quote

import numpy as np
import psutil
import pytest
from recorded_flights import cells, view
from shell import ROOT, covey_json, start, wait_for

from covey.onboard.record.reader import read_node, read_world

pytestmark = pytest.mark.slow

NAME = '<img src=x onerror="alert(1)"></script>'


def pixels(page):
    return page.locator("#map").screenshot()


def test_the_page_fits_a_small_laptop_plays_and_works_from_the_keyboard(flight, visit, tmp_path):
    page = visit(view(flight, tmp_path / "a.html"))
    box = page.locator("#play").bounding_box()
    assert box["y"] + box["height"] <= 640 and page.evaluate("document.documentElement.scrollWidth") <= 1280
    first = pixels(page)
    assert page.inner_text("#clock") == "tick 3"
    page.keyboard.press("Space")
    wait_for(lambda: int(page.inner_text("#clock").split()[1]) > 6)
    page.keyboard.press("Space")
    paused = int(page.inner_text("#clock").split()[1])
    assert page.inner_text("#play") == "Play" and pixels(page) != first
    for key in "ArrowRight", "]", "]":
        page.keyboard.press(key)
    assert page.inner_text("#clock") == f"tick {paused + 1}" and page.input_value("#agent") == "1"


def test_a_charts_cursor_stays_at_its_tick_when_the_window_is_resized(flight, visit, tmp_path):
    def cursor_share():
        chart = page.locator("#scores .u-over").first
        return chart.evaluate("(chart) => chart.querySelector('.now').offsetLeft / chart.clientWidth")

    page = visit(view(flight, tmp_path / "a.html"))
    page.locator("#time").fill("150")
    assert cursor_share() == pytest.approx(0.75, abs=0.02)
    page.set_viewport_size({"width": 900, "height": 640})
    page.screenshot()  # waits for the page to draw
    wait_for(lambda: cursor_share() == pytest.approx(0.75, abs=0.02), seconds=20)


def test_a_clicked_uav_shows_what_explain_and_its_record_say(flight, visit, tmp_path):
    agent, record = next(
        (agent, step.record)
        for agent in range(8)
        for step in read_node(flight / f"agent-00{agent}")
        if step.record.tick > 120 and len({message.tick for message in step.record.heard[0]}) > 1
    )
    page = visit(view(flight, tmp_path / "a.html"))
    explained = covey_json("explain", flight, "--agent", agent, "--tick", record.tick)
    page.locator("#time").fill(str([step.tick for _, step in read_world(flight / "world")].index(record.tick)))
    inside = page.locator("#map").bounding_box()["width"] - 16
    x, y = (np.array(record.position) - 12.5) / 50 * inside
    page.locator("#map").click(position={"x": 8 + x, "y": 8 + inside - y})
    assert page.input_value("#agent") == str(agent)

    name = explained["actions"][record.action]
    scores = np.exp(np.frombuffer(record.scores, "<f4"))
    assert page.inner_text("#outcome") == f"chose {name}"
    flown = next(row for row in cells(page, "actions") if row[0] == name)
    assert float(flown[1].strip("\n%")) == pytest.approx(100 * scores[record.action] / scores.sum(), abs=0.06)
    assert explained["actions"][explained["alone"]["action"]] == page.inner_text("#alone b")
    assert "x {:g} · y {:g}".format(*record.position) in page.inner_text("#values")
    rows = {row[0]: row for row in cells(page, "heard")}
    for message, heard in zip(record.heard[0], explained["heard"][0][1:], strict=True):
        _, attention, when, *_ = rows[f"agent {message.sender}"]
        age = record.tick - message.tick
        assert float(attention) == pytest.approx(heard["attention"], abs=0.006)
        assert when.startswith(f"{age} tick" if age else "on time") and ("lost" in when) == heard["lost"]


@pytest.mark.parametrize(
    ("world", "things"),
    [("surviving", "food"), ("ctc", "red treasure"), ("pursuit", "prey")],
)
def test_each_world_is_drawn_with_its_own_things(world, things, visit, tmp_path):
    covey_json("hil", world, "--agents", 5, "--set", "steps=8", "--out", tmp_path / "flight")
    page = visit(view(tmp_path / "flight", tmp_path / "a.html"))
    page.select_option("#agent", "4")
    assert things in page.inner_text("#key") and page.locator("#decision canvas").count() and cells(page, "actions")


def test_a_users_own_world_gets_positions_and_links_with_no_import(visit, tmp_path):
    own = "user_worlds:Exits"
    for words in (
        ("train", own, "--out", tmp_path / "run", "--episodes", 2, "--width", 8, "--validation", 1),
        ("export", tmp_path / "run", "--out", tmp_path / "a.covey"),
        ("hil", tmp_path / "a.covey", "--world", own, "--out", tmp_path / "flight"),
    ):
        covey_json(*words, cwd=ROOT / "tests/support")
    page = visit(view(tmp_path / "flight", tmp_path / "a.html"))
    page.select_option("#agent", "0")
    assert [row[0] for row in cells(page, "heard")] == ["itself", "agent 1", "agent 2"]


def test_fetched_records_with_a_gap_and_a_name_that_holds_html(flight, visit, tmp_path):
    for agent, name in enumerate([NAME, "=1+1", "uav 3"]):
        folder = tmp_path / "logs" / quote(name, safe=" ")
        folder.mkdir(parents=True)
        (folder / "node.log").touch()
        shutil.copy(flight / "policy.covey", folder)
        shutil.copytree(flight / f"agent-00{agent}", folder / f"agent-00{agent}")
    cut = next(folder.glob("*/*.mcap"))
    cut.write_bytes(cut.read_bytes()[:-3000])
    page = visit(view(tmp_path / "logs", tmp_path / "a.html"))
    page.locator("#nodes tbody button").first.click()
    rows = cells(page, "nodes")
    assert [row[0] for row in rows] == [NAME, "=1+1", "uav 3"] and not page.locator("img").count()
    assert rows[0][1] == "200" and "radio" in rows[0][6] and page.inner_text("#outcome").startswith("chose")
    assert page.locator("#scores-section").is_hidden()

    page.select_option("#agent", "1")
    with page.expect_download() as saved:
        page.get_by_label("Save Tick time, ms as CSV").click()
    header, *rows = csv.reader(saved.value.path().read_text().splitlines())
    assert header == ["tick", "highest node", "median node", "'=1+1"] and len(rows) > 200
    assert ",'=1+1," in view(tmp_path / "logs", tmp_path / "a.csv").read_text()
    assert covey_json("explain", tmp_path / "logs", "--agent", NAME, "--tick", 9)["agent"] == 0


def test_a_window_is_in_full_and_dragging_a_chart_names_another(flight, visit, tmp_path):
    page = visit(view(flight, tmp_path / "a.html", "--window", "150:160"))
    page.select_option("#agent", "2")
    assert page.inner_text("#clock") == "tick 150" and "150 to 160" in page.inner_text("#window")
    chart = page.locator("#scores .u-over").first
    chart.drag_to(chart, source_position={"x": 10, "y": 9}, target_position={"x": 60, "y": 9})
    assert "--window " in page.inner_text("#window") and "only in the overview" in page.inner_text("#decision")


@pytest.mark.real_time
def test_watch_serves_the_flight_live_on_loopback_and_ends_with_it(visit):
    hil = start("hil", "--agents", 3, "--set", "steps=120", "--rate", 10, "--watch", "--json")
    address = hil.stderr.readline().split()[-1]
    (server,) = (child for child in psutil.Process(hil.pid).children() if "covey.viewer.live" in child.cmdline())
    assert [link.laddr.ip for link in server.net_connections() if link.status == "LISTEN"] == ["127.0.0.1"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address.rsplit("/", 2)[0] + "/0")
    page = visit(address)
    page.select_option("#agent", "1")
    wait_for(lambda: page.inner_text("#outcome").startswith("chose"))
    wait_for(lambda: "has ended" in page.inner_text("#subtitle") and page.inner_text("#clock") == "tick 122")
    assert json.loads(hil.communicate()[0])["ticks"] == 120 and not server.is_running()


def test_runs_that_differ_only_in_their_seed_share_a_band(visit, tmp_path):
    from covey.train import folder
    from covey.train.resolve import resolve

    runs = {"a": (0, 64, 1.0), "b": (1, 64, 3.0), "<b>wide": (0, 96, 7.0)}
    for name, (seed, width, reward) in runs.items():
        folder.create(tmp_path / name, "uav-mbs", resolve({"seed": seed, "width": width}))
        rows = "".join(f"{n},{10 * n},{60 * n},{reward * n},0.5\n" for n in (1, 2, 3))
        (tmp_path / name / "figures.csv").write_text(f"rounds,episodes,seconds,reward,lambda/own\n{rows}")
    for out in "a.html", "a.csv":
        covey_json("view", *runs, "--out", out, cwd=tmp_path)
    assert 'reward,"a, b",2,30.0,3.0,0.0,6.0,3.0,9.0' in (tmp_path / "a.csv").read_text()
    page = visit(tmp_path / "a.html")
    assert page.locator("#variants label").all_inner_texts() == ["a, b (2 seeds)", "<b>wide"]
    page.select_option("#axis", "minutes")
    with page.expect_download() as saved:
        page.get_by_label("Save reward as CSV").click()
    assert saved.value.path().read_text().splitlines()[-1] == "3,6,3,9,21"
    assert page.get_by_label("Save λ: <b>wide as CSV").count() == 1
