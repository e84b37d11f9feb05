"""A policy flies only on the map that it was trained for, and never changes that map."""

import pytest
from msgspec.structs import replace

from covey.onboard import CoveyError
from covey.onboard.safety.airspace import read_map
from covey.worlds import make_world

ORIGIN = [47.4, 8.5]


@pytest.fixture
def site(tmp_path):
    (tmp_path / "users.csv").write_text("east,north\n100,20\n120,60\n")
    return tmp_path / "users.csv"


def map_for(site, **keys):
    return read_map({"origin": ORIGIN, "site": site.name, **keys}, site.parent)


def trained_on(**settings):
    return make_world("uav-mbs", settings).spec


@pytest.mark.parametrize(("size", "width"), [(300, "600 m"), (100, "200 m")])
def test_a_policy_for_another_size_is_refused_until_the_map_states_it(site, size, width):
    with pytest.raises(CoveyError, match=f"from 400 m wide to {width}.*write size = {size}"):
        map_for(site).check_policy(trained_on(size=size))
    read_map({"origin": ORIGIN, "sensor": True, "size": size}, site.parent).check_policy(trained_on(size=size))


@pytest.mark.parametrize("change", [{"origin": [47.4001, 8.5]}, {"heading_deg": 30}, {"cell_m": 3}], ids=str)
def test_a_policy_for_a_site_is_refused_where_that_site_lies_otherwise(site, change):
    world = trained_on(site=str(site), origin=ORIGIN)
    map_for(site).check_policy(world)
    map_for(site, heading_deg=360).check_policy(world)
    with pytest.raises(CoveyError, match=f"learnt its site with {next(iter(change))} ="):
        map_for(site, **change).check_policy(world)


def test_a_policy_that_learnt_its_site_centred_is_refused_where_the_site_counts_from_the_origin(site):
    world = trained_on(site=str(site))
    with pytest.raises(CoveyError, match="they lie 117 m from there"):
        map_for(site).check_policy(world)
    replace(map_for(site), users=world.settings["users"]).check_policy(world)


def test_a_missing_site_file_is_named(tmp_path):
    with pytest.raises(CoveyError, match=r"there is no file .*users\.csv"):
        map_for(tmp_path / "users.csv")
