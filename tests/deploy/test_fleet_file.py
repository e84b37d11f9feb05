import pytest
from shell import covey_json, refusal

from covey.deploy.destinations import read_destinations
from covey.deploy.fleet import read_fleet
from covey.deploy.orders import hold
from covey.onboard import CoveyError
from covey.worlds import world_settings

ONE = '[[vehicle]]\nname = "a"\nssh = "me@a.local:2222"\n'
TWO = ONE + '[[vehicle]]\nname = "b"\nssh = "me@b.local"\n'
FLIES = ONE + 'autopilot = "/dev/ttyTHS1:921600"\n'
MAP = "[map]\norigin = [47, 8]\nsensor = true\n"


@pytest.mark.slow
def test_init_writes_a_file_that_reads_and_never_replaces_one(tmp_path):
    covey_json("deploy", "init", cwd=tmp_path)
    assert [vehicle.name for vehicle in read_fleet(tmp_path / "fleet.toml").vehicles] == ["uav1", "uav2"]
    assert "will not write over it" in refusal("deploy", "init", cwd=tmp_path)
    assert "Did you mean 'uav1'" in refusal("deploy", "status", "--skip", "uav_1", cwd=tmp_path)


def test_a_file_from_notepad_reads_like_a_clean_one(tmp_path):
    (tmp_path / "f.toml").write_text(ONE, encoding="utf-8-sig", newline="\r\n")
    assert read_fleet(tmp_path / "f.toml").vehicles[0].ssh_arguments == ["-p", "2222", "--", "me@a.local"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ONE + ONE.replace("a.local", "b"), "Two vehicles have name = 'a'"),
        (ONE + ONE.replace('"a"', '"b"'), "Two vehicles have ssh"),
        (ONE + "raido = 1", "'raido'. Did you mean 'radio'"),
        (ONE.replace("vehicle", "vehicles"), "Did you mean 'vehicle'"),
        (ONE.replace("me@a.local:2222", "-oProxyCommand=x"), "ssh = '-oProxyCommand=x'"),
        (ONE.replace("me@a.local:2222", "me@$(reboot)"), 'Write "user@host"'),
        (ONE.replace('name = "a"', ""), "Vehicle 1 needs a name"),
        (ONE + 'autopilot = "/dev/ttyTHS1"', "baud rate"),
        (ONE + 'radio = "192.0.2.1:99999"', "A port is from 1"),
        (ONE + 'radio = "0.0.0.0"', "at which its peers reach it"),
        (ONE + 'radio = "224.0.0.1"', "at which its peers reach it"),
        (ONE + 'radio = "192.0.2.999"', "at which its peers reach it"),
        (ONE + 'radio = "localhost"', "at which its peers reach it"),
        (ONE + "system_id = 1", "but no autopilot"),
        (MAP + FLIES + "system_id = 256", "system_id cannot be 256"),
        (FLIES, "go together"),
        (MAP + ONE, "go together"),
        ("rate_hz = 5\n" + MAP + FLIES, "Leave out rate_hz"),
        (MAP.replace("origin = [47, 8]", "") + FLIES, "needs origin"),
        (MAP.replace("47", "147") + FLIES, "origin cannot be"),
        (MAP.replace("sensor = true", "") + FLIES, "needs the ground users"),
        (MAP + "altitude = 5\n" + FLIES, "Did you mean 'altitude_m'"),
        (MAP + "simulated = true\n" + FLIES, "Unknown key"),
        (MAP + "altitude_m = 119\n" + FLIES, "leaves no room"),
        ("format = 2\nnew = 1", "format version 2"),
        ("", "no ..vehicle.. table"),
        pytest.param("a = " + "[" * 9999, "nests", id="deep"),
        pytest.param("#" * 5_000_000, "over 4 MB", id="large"),
        ("[[vehicle", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    (tmp_path / "f.toml").write_text(text)
    with pytest.raises(CoveyError, match=words):
        read_fleet(tmp_path / "f.toml")


@pytest.mark.parametrize(
    "content",
    [
        pytest.param((MAP + "altitud = 5\n" + TWO).encode(), id="misspelt key"),
        pytest.param(('[map]\nsite = "gone.csv"\n' + TWO).encode(), id="missing site"),
        pytest.param(("[map\norigin = [47, \n" + TWO).encode(), id="not TOML"),
        pytest.param(("format = 9\n" + TWO + "radio = 1\n").encode(), id="newer format"),
        pytest.param(TWO.replace("vehicle", "vehicles").encode(), id="misspelt headings"),
        pytest.param(TWO.replace("[[vehicle]]\n", "").encode(), id="no headings"),
        pytest.param(TWO.replace('"', "").encode(), id="no quotes"),
        pytest.param(("# Zürich\n" + TWO).encode("latin-1"), id="Latin-1"),
        pytest.param(TWO.encode("utf-16"), id="UTF-16"),
    ],
)
def test_hold_and_land_find_the_vehicles_whatever_else_is_wrong(tmp_path, content):
    (tmp_path / "f.toml").write_bytes(content)
    with pytest.raises(CoveyError):
        read_fleet(tmp_path / "f.toml")
    found = [(vehicle.name, vehicle.ssh) for vehicle in read_destinations(tmp_path / "f.toml")]
    assert found == [("a", "me@a.local:2222"), ("b", "me@b.local")]


def test_an_order_answers_for_each_vehicle_whose_own_table_is_wrong(tmp_path):
    (tmp_path / "f.toml").write_text('[[vehicle]]\nname = "a"\n' * 2 + '[[vehicle]]\nssh = "me at b"')
    outcomes = hold(tmp_path / "f.toml")
    assert list(outcomes) == ["a", "a (vehicle 2)", "vehicle 3"]
    assert all(not outcome.done and 'Write "user@host"' in outcome.words for outcome in outcomes.values())


def test_a_fleet_that_is_not_the_whole_team_names_its_groups(tmp_path):
    world = world_settings("ctc").spec()
    (tmp_path / "f.toml").write_text(ONE)
    with pytest.raises(CoveyError, match="Give a a group"):
        read_fleet(tmp_path / "f.toml").groups(world)
    (tmp_path / "f.toml").write_text(ONE + 'group = "blue_bank"')
    assert read_fleet(tmp_path / "f.toml").groups(world) == [2]
