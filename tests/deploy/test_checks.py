"""The checks that need no vehicle."""

import pytest

from covey.deploy.addresses import RadioAddress
from covey.deploy.fleet import Fleet, FleetVehicle
from covey.deploy.fleet_connection import list_by_vehicle
from covey.deploy.keys import Keys, check_keys
from covey.deploy.probe import check_separate_boards
from covey.deploy.start import check_fit_to_start
from covey.deploy.status import VehicleStatus
from covey.deploy.targets import Board
from covey.onboard import CoveyError

ORIN = {"model": "Orin", "machine": "aarch64", "l4t": (36, 4), "python": (3, 10), "glibc": (2, 35), "free_bytes": 1}
ORIN |= {"root": False, "systemd": True, "client": "", "identity": "one boot", "home": "/home/a"}


def fleet_of(path, *names):
    return Fleet(path, 10, [FleetVehicle(name, f"me@{name}") for name in names])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"l4t": (36, 3)}, "JetPack 6.0"),
        ({"python": (3, 8)}, "python3 is 3.8"),
        ({"root": True}, "must not run as root"),
        ({"systemd": False}, "no systemd"),
    ],
)
def test_a_board_that_cannot_work_is_refused_with_the_reason(changes, words):
    assert Board(**ORIN).platform("jetson").jetpack == 6
    with pytest.raises(CoveyError, match=words):
        Board(**ORIN | changes).platform("jetson")


def test_two_accounts_on_one_board_pass_only_on_a_loopback_test_bench():
    accounts = {"a": Board(**ORIN), "b": Board(**ORIN | {"home": "/home/b"})}
    on_loopback = {"a": RadioAddress("127.0.0.1", 1), "b": RadioAddress("127.0.0.1", 2)}
    on_network = {"a": RadioAddress("192.0.2.1", 1), "b": RadioAddress("192.0.2.2", 2)}
    check_separate_boards(accounts, on_loopback)
    for boards, radios in (accounts, on_network), ({"a": Board(**ORIN), "b": Board(**ORIN)}, on_loopback):
        with pytest.raises(CoveyError, match="a and b are the same board"):
            check_separate_boards(boards, radios)


def test_a_renamed_fleet_file_gets_no_new_keys_even_if_only_new_vehicles_are_reached(tmp_path):
    first = fleet_of(tmp_path / "lab.toml", "a")
    first.path.touch()
    assert Keys(first).are_new
    assert not Keys(first).are_new
    second = fleet_of(tmp_path / "field.toml", "a", "b")
    check_keys(second, {})

    first.path.rename(second.path)
    with pytest.raises(CoveyError, match=r"rename .*lab\.keys to .*field\.keys"):
        check_keys(second, {})


def test_a_fleet_does_not_start_until_each_has_heard_the_others_in_the_air(tmp_path):
    heard = {"a": [1], "b": []}
    vehicles = [VehicleStatus(name, autopilot={"start": [], "airborne_peers": peers}) for name, peers in heard.items()]
    with pytest.raises(CoveyError, match="b: The node has not lately heard a in the air"):
        check_fit_to_start(fleet_of(tmp_path / "fleet.toml", "a", "b"), vehicles)


def test_a_large_fleet_that_fails_in_one_way_says_so_once():
    failures = {f"uav{number}": "The self-test failed." for number in range(5)} | {"odd": "The UAV is armed."}
    assert list_by_vehicle("No.", failures).splitlines() == [
        "No.",
        "  uav0, uav1, uav2, uav3, uav4: The self-test failed.",
        "  odd: The UAV is armed.",
    ]
