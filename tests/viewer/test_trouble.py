"""What the page says about trouble in a flight, and how it behaves under a user's hands."""

import json

import pytest
from recorded_flights import cells, view, viewed
from shell import covey_json, nodes_of, start, wait_for

from covey.onboard.node.vehicle import Health, Sensing
from covey.onboard.record.recorder import Recorder
from covey.onboard.record.schema import NodeHeader, TickRecord, node_folder

pytestmark = pytest.mark.slow


@pytest.fixture
def troubled(tmp_path, shipped):
    """Three vehicles' records of 30 ticks. uav1 meets the fence in ticks 5 to 7 and 20, and uav2 dies after tick 11."""
    for agent, ticks in enumerate([30, 30, 12]):
        vehicle = tmp_path / "logs" / f"uav{agent}"
        header = NodeHeader(shipped.id, "onnxruntime", "fp32", agent, group=0, seed=0, boot=agent + 1, rate_hz=10)
        recorder = Recorder(node_folder(vehicle, agent), header, 1 << 20, shipped.file)
        health = Health()
        for tick in range(ticks):
            health.ticks += 1
            if agent == 1 and tick in (5, 6, 7, 20):
                health.interventions["fence"] = health.interventions.get("fence", 0) + 1
            busy_s = 0.02 * (agent + 1) if tick == 9 + agent else 0.001
            sensing = Sensing(1, 0, (20.0 + 30 * agent, 30.0 + tick), None)
            met = [boot for boot in (1, 2, 3) if boot != header.boot and tick == 0]
            recorder.add(TickRecord.of(tick, 1, sensing, [], None, busy_s, health, met), b"")
        recorder.close()
        (vehicle / "node.log").touch()
    return view(tmp_path / "logs", tmp_path / "a.html")


def test_a_silent_node_is_named_with_its_tick(troubled, visit):
    page = visit(troubled)
    assert page.inner_text("#silent") == "Silent nodes: uav2 from tick 12."
    assert [row[1] for row in cells(page, "nodes")] == ["30", "30", "12, silent from tick 12"]


def test_interventions_are_listed_and_lead_to_their_tick(troubled, visit):
    page = visit(troubled)
    assert cells(page, "events") == [["5", "3", "uav1", "fence"], ["20", "1", "uav1", "fence"]]
    page.locator("#events tbody button").last.click()
    assert (page.inner_text("#clock"), page.input_value("#agent")) == ("tick 20", "1")


def test_the_nodes_can_be_sorted_and_the_worst_tick_is_a_click_away(troubled, visit):
    page = visit(troubled)
    for order in ["uav2", "uav1", "uav0"], ["uav0", "uav1", "uav2"]:
        page.get_by_role("button", name="worst ms").click()
        assert [row[0] for row in cells(page, "nodes")] == order
    page.get_by_role("button", name="60.0 of 100, at tick 11").click()
    assert (page.inner_text("#clock"), page.input_value("#agent")) == ("tick 11", "2")


def test_a_reload_keeps_the_tick_and_the_agent(flight, visit, tmp_path):
    page = visit(view(flight, tmp_path / "a.html"))
    page.select_option("#agent", "5")
    for button in "#forward", "#forward", "#forward", "#back":
        page.click(button)
    page.reload()
    page.wait_for_selector(".uplot")
    assert (page.inner_text("#clock"), page.input_value("#agent")) == ("tick 5", "5")


@pytest.mark.parametrize("width", [390, 768, 1024])
def test_nothing_is_cut_off_on_a_narrow_screen(flight, visit, tmp_path, width):
    page = visit(view(flight, tmp_path / "a.html"))
    page.select_option("#agent", "1")
    page.set_viewport_size({"width": width, "height": 1024})
    overflow = "(element) => element.scrollWidth - element.clientWidth"
    wait_for(lambda: not any(page.locator(part).evaluate(overflow) for part in ("html", "aside")), seconds=20)


def test_each_episode_has_its_number_and_its_scores(visit, tmp_path):
    flags = "--agents", 3, "--set", "steps=6"
    both = covey_json("hil", *flags, "--episodes", 2, "--out", tmp_path / "flight")["energy"]
    first = covey_json("eval", *flags, "--episodes", 1)["energy"]
    page = visit(view(tmp_path / "flight", tmp_path / "a.html"))
    column = page.locator("#episodes thead th").all_inner_texts().index("energy")
    assert [float(row[column]) for row in cells(page, "episodes")] == pytest.approx([first, 2 * both - first], abs=1e-4)
    assert page.inner_text("#episode") == "episode 0"
    page.locator("#episodes tbody button").last.click()
    assert (page.inner_text("#episode"), page.inner_text("#clock")) == ("episode 1", "tick 12")


def test_the_worst_tick_is_on_the_chart(flight):
    data = viewed(flight).data()
    for node in data["nodes"]:
        line = dict(zip(data["overview"]["ticks"], data["overview"]["worst"][node.agent], strict=True))
        assert line[node.worst_tick] == round(node.worst_ms, 4) == max(filter(None, line.values()))
        assert node.silent_from is None


@pytest.mark.real_time
def test_a_live_page_marks_a_killed_node_keeps_a_slow_click_and_outlasts_a_failed_poll(browser):
    hil = start("hil", "--agents", 3, "--set", "steps=150", "--rate", 10, "--watch", "--json")
    page = browser.new_page()
    page.goto(hil.stderr.readline().split()[-1])
    page.get_by_role("button", name="agent 2").click(delay=1200)  # two polls come while the button is down
    assert page.input_value("#agent") == "2"

    page.route("**/*", lambda route: route.abort())
    wait_for(lambda: "no answer" in page.inner_text("#subtitle"))
    page.unroute("**/*")
    wait_for(lambda: page.inner_text("#subtitle").endswith("live"))

    nodes_of(hil.pid)[1].kill()
    wait_for(lambda: "agent 1 from tick" in page.inner_text("#silent"))
    assert page.inner_text("#subtitle").endswith("live")
    wait_for(lambda: "has ended" in page.inner_text("#subtitle"))
    assert json.loads(hil.communicate()[0])["ticks"] == 150
    page.close()


@pytest.mark.slow
def test_the_chart_of_dropped_messages_agrees_with_the_map_at_each_tick(tmp_path):
    covey_json("hil", "--agents", 6, "--set", "size=30", "--set", "steps=30", "--loss", 0.3, "--out", tmp_path / "f")
    data = viewed(tmp_path / "f").data()
    on_chart = dict(zip(data["overview"]["ticks"], data["overview"]["dropped"]["radio"], strict=True))
    on_map = dict.fromkeys(on_chart, 0)
    positions = {frame["tick"]: frame["positions"] for frame in data["frames"]}
    for decision in data["decisions"]:
        own = positions[decision.tick][decision.agent]
        in_range = sum((x - own[0]) ** 2 + (y - own[1]) ** 2 <= 18**2 for x, y in positions[decision.tick].values())
        for heard in decision.heard:
            on_map[decision.tick] += in_range - sum(message.age == 0 for message in heard)
    assert on_chart == on_map and sum(on_map.values()) > 50
