import json

import numpy as np
import pytest
from shell import covey, covey_json, refusal

from covey.cli.options import _setting
from covey.onboard import CoveyError, load_policy
from covey.onboard.tasks.site import Frame, read_site
from covey.worlds import make_world
from covey.worlds.uav_mbs.settings import inherited_settings

CELLS = [(75, 89.75), (125, 110.25), (100.25, 100)]
CLEAN = "x,y\n0,0\n100,41\n50.5,20.5\n"


def site(tmp_path, content, **options):
    (tmp_path / "users.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_site(tmp_path / "users.csv", 200, 2, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "name,x,y\na,−50,0\nb,50,41\nc,0.5,20.5\nTotal,0.5,61.5\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",\r\n\r\n",
        CLEAN.replace("\n", "\r").strip(),
        "sep=;\nX (m);Y (m)\n0;0\n100;41\n50,5;20,5\n",
        'Survey of May,,\nname, "North", East_m\n"a, b", 0, 0\nc,4.1E+01,100\nd,20.5,50.5\n',
        "Ort\tx\ty\nZürich\t500000\t-7\nä\t500100\t34\nö\t500050.5\t13.5\n".encode("cp1252"),
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_like_a_clean_one(tmp_path, content):
    assert site(tmp_path, content).users == CELLS


def test_degrees_become_metres_east_and_north_of_the_middle(tmp_path):
    # At 45° on WGS 84, a degree is 111,132 m of latitude and 78,847 m of longitude.
    found = site(tmp_path, "Lng,Lat\n179.999,44.999\n-179.999,45.001\n")
    np.testing.assert_allclose(found.users, 100 + np.outer([-1, 1], [78.847, 111.132]) / 2, atol=0.01)
    np.testing.assert_allclose(np.abs(found.origin), [45, 180], atol=1e-6)
    turned = site(tmp_path, 'lat,lon\n"45,001",8\n', origin=(45, 8), heading_deg=90)
    np.testing.assert_allclose(turned.users, [(100 - 111.132 / 2, 100)], atol=0.01)
    frame = Frame((-33.9, 151.2), 25)
    np.testing.assert_allclose(frame.to_map(*frame.to_earth(120, -80)), (120, -80), atol=1e-4)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("1,2\n3,4\n", "no row that names the columns"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("x,y\n", "lists 0 users"),
        ("x,y\n1,2\n3\n", "line 3: y is ''"),
        ('x,y\n"1,200",2\n', "line 2: x is '1,200'"),
        ("x,y\n1,5,2,5\n", "line 2 has 4 cells"),
        ("x,y\nnan,2\n", "x is 'nan'"),
        ("x,y,x\n1,2,3\n", "two columns for x"),
        ("lat,lon\n151.2,-33.9\n", "latitude 151.2"),
        ("X,Y\n8.5456,47.3977\n8.5476,47.399\n", "name them longitude and latitude"),
        ("x;y\n1.200;1.300\n1.350;1.400\n", "thousands separators"),
        ("x;y\n1.200;0\n120,5;7\n", "both 1.200 and 120,5"),
        ("x (km),y (km)\n0,0\n9,9\n", "Give metres"),
        ("x,y\n0,0\n900,0\n", "900 m wide"),
        ("lat,lon\n47.4,8.5\n-47.4,-171.5\n", "m wide"),
        pytest.param("x,y\n" + "1,1\n" * 20_001, "20,001 users", id="too many"),
    ],
)
def test_a_bad_site_is_named(tmp_path, content, words):
    with pytest.raises(CoveyError, match=words):
        site(tmp_path, content)


SIX = "clinic,0,0\nschool,60,20\nmarket,-50,70\ndepot,30,-80\nwell,-70,-40\ncamp,90,60\n"
SIX_CELLS = [(95, 102.5), (125, 112.5), (70, 137.5), (110, 62.5), (60, 82.5), (140, 132.5)]
NAMED = "name,x,y\n" + SIX


@pytest.mark.parametrize(
    "content",
    [
        "name,x,y,signal\n" + SIX.replace("70\n", "70,average\n"),
        "name,x,y,damage\n" + SIX.replace("60\n", "60,total\n"),
        NAMED.replace("market", "average"),
        NAMED.replace("camp", "Total garage"),
        NAMED.replace("market", '"old\nmarket, by gate 2"'),
        NAMED + "Grand Total,60,30\n",
        NAMED + "SUM:,60,30\nMean position,10,5\nMax,90,70\n",
        NAMED + "Total,,\n",
        "name,x,y\nTotal,60,30\n" + SIX,
        NAMED.replace("depot", "North subtotal,10,90\ndepot") + "South subtotal,50,-60\nTotal,60,30\n",
        "East field, North plot\n" + NAMED,
        "name,POINT_X,Y coordinate [metres],x error\n" + SIX,
    ],
)
def test_every_user_is_kept_and_every_total_is_left_out(tmp_path, content):
    assert site(tmp_path, content).users == SIX_CELLS


@pytest.mark.parametrize(
    "rows",
    [
        "0,0\n0,50\n50,0\n50,50\n",  # the last is the sum of the others
        "-9,-9\n-9,9\n9,-9\n9,9\n0,0\n",
    ],
)
def test_users_on_a_grid_are_not_taken_for_a_total(tmp_path, rows):
    assert len(site(tmp_path, "x,y\n" + rows).users) == rows.count("\n")


def test_a_user_rated_average_is_kept_although_it_lies_at_the_average(tmp_path):
    assert len(site(tmp_path, "x,y,signal\n0,0,good\n80,40,poor\n40,20,average\n").users) == 3


@pytest.mark.parametrize(
    ("header", "origin"),
    [
        ("Latitude (N),Longitude (W)", (40, -105)),
        ("lat °S,lon °E", (-40, 105)),
        ("South latitude,West longitude", (-40, -105)),
        ("decimalLatitude,decimalLongitude (WGS 84)", (40, 105)),
    ],
)
def test_the_hemisphere_in_a_heading_gives_the_sign(tmp_path, header, origin):
    assert site(tmp_path, f"{header}\n40,105\n").origin == origin


@pytest.mark.parametrize("header", ["Easting,Northing", "x (UTM zone 32N),y (UTM zone 32N)"])
def test_utm_coordinates_are_true_metres(tmp_path, header):
    assert site(tmp_path, f"{header}\n465000,5249000\n465100,5249041\n465050.5,5249020.5\n").users == CELLS


def test_metres_count_from_the_origin_and_turn_with_the_heading(tmp_path):
    assert site(tmp_path, "east,north\n60,20\n", origin=(47, 8)).users == [(130, 110)]
    assert site(tmp_path, "east,north\n60,20\n", origin=(47, 8), heading_deg=90).users == [(90, 130)]
    assert site(tmp_path, "east,north\n0,0\n60,20\n", heading_deg=90).users == [(105, 85), (95, 115)]
    latitude, longitude = Frame((47, 8)).to_earth(60, 20)
    in_degrees = site(tmp_path, f"lat,lon\n{latitude:.9f},{longitude:.9f}\n", origin=(47, 8), heading_deg=30)
    in_metres = site(tmp_path, "east,north\n60,20\n", origin=(47, 8), heading_deg=30)
    np.testing.assert_allclose(in_metres.users, in_degrees.users, atol=0.002)
    with pytest.raises(CoveyError, match="5,000 m from the origin, from which x and y count"):
        site(tmp_path, "x,y\n3000,4000\n", origin=(47, 8))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('x,y,name\n0,0,a\n9,9,"old market\n30,-80,depot\n', "line 3 opens a quotation mark"),
        ('x,y,name\n0,0,"a\n9,9,b\n30,-80,pipe 5"\n7,7,c\n', "line 2 opens a quotation mark"),
        (NAMED + "Total,61.5,99\n", "line 8 is labelled 'Total'"),
        (NAMED + "Average,25,25\n", "line 8 is labelled 'Average'"),
        (NAMED + "Gesamt,60,30\n", "line 8 holds the sum"),
        (NAMED + ",10,5\n", "line 8 has no name"),
        (NAMED.replace("well", "# well"), "line 6 begins like a comment"),
        ("a,5,5\n" + NAMED, "line 1 looks like a user"),
        ("name,x,y,height\na,0,0,1\n60,20,2\n", "line 3 has 3 cells, not 4"),
        ("name,x (yards),y (yards)\n" + SIX, r"line 1: .*'x \(yards\)'"),
        ("name,x_chains,y_chains\n" + SIX, "'x_chains'"),
        ("name,x (10 m),y (10 m)\n" + SIX, r"'x \(10 m\)'"),
        ("name,x (north),y (east)\n" + SIX, r"'x \(north\)'"),
        ("All distances in feet\n" + NAMED, "line 1 says 'All distances in feet'"),
        ("x,y,unit\n0,0,m\n90,90,ft\n", "line 3 has the unit 'ft'"),
        ("lat (rad),lon (rad)\n0.8,0.1\n", r"'lat \(rad\)'"),
        ("lat (N/S),lon (E/W)\n40,105\n", r"'lat \(N/S\)'"),
        ("lat,lon (W)\n40,-105\n", "line 2 has -105"),
        ("lat,NS,lon,EW\n40,N,105,W\n", "line 2 has the hemisphere 'W'"),
        ("x;y\n950;900\n1.050;1.020\n", "line 3 has 1.050"),
        ("X,Y\n946215.67,6007610.41\n946304.15,6007640\n", "line 2: .*Web Mercator.* 1.48 times"),
        ("X,Y\n261845,6250566\n261900,6250600\n", "Web Mercator"),  # Paris, whose numbers could be UTM's
        ("Easting,Northing\n-7910240,-3960000\n-7910200,-3960050\n", "Web Mercator"),
        (NAMED.replace("-70,-40", "-7000,-40"), "Check line 6"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(tmp_path, content, words):
    with pytest.raises(CoveyError, match=words):
        site(tmp_path, content)


@pytest.mark.slow
def test_a_command_says_once_what_it_found_in_the_site(tmp_path):
    (tmp_path / "users.csv").write_text(NAMED + "Total,60,30\n")
    done = covey("eval", "scripted", "--set", "site=users.csv", "--episodes", 30, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["episodes"] == 30
    found = "users.csv has 6 users, over 160 m × 150 m. Left out as a total or an average: line 8."
    assert done.stderr.count(found) == 1


def test_a_world_records_how_its_site_was_placed(tmp_path):
    (tmp_path / "users.csv").write_text("east,north\n60,20\n")
    placement = {"origin": (47, 8), "heading_deg": 90, "cell_m": 4}
    settings = make_world("uav-mbs", {"site": tmp_path / "users.csv"} | placement).spec.settings
    assert settings.items() >= (placement | {"users": ((95, 115),)}).items()
    with pytest.raises(CoveyError, match="heading_deg = 90"):
        inherited_settings(settings, {"heading_deg": 0})


def test_another_site_keeps_the_trained_origin_unless_it_is_elsewhere(tmp_path):
    (tmp_path / "near.csv").write_text("east,north\n60,20\n")
    (tmp_path / "far.csv").write_text("lat,lon\n48,9\n")
    trained = make_world("uav-mbs", {"site": tmp_path / "near.csv", "origin": (47, 8)}).spec.settings
    assert inherited_settings(trained, {"site": str(tmp_path / "near.csv")})["origin"] == (47, 8)
    assert "origin" not in inherited_settings(trained, {"site": str(tmp_path / "far.csv")})


@pytest.mark.slow
def test_a_site_and_settings_travel_through_the_run_to_the_policy(tmp_path):
    (tmp_path / "field").mkdir()
    (tmp_path / "field/users.csv").write_text(CLEAN)
    (tmp_path / "field/site.toml").write_text('[world]\nsite = "users.csv"\nsteps = 5\nr_com = 9\n')
    train = "train", "uav-mbs", "--out", "run", "--episodes", 4, "--validation", 1, "--width", 8
    flags = "--config", "field/site.toml", "--agents", 3, "--set", "r_com=25"
    covey_json(*train, *flags, cwd=tmp_path)
    covey_json(*train, *flags, "--resume", cwd=tmp_path)
    (tmp_path / "field/users.csv").unlink()
    covey_json("export", "run", "--out", "site.covey", cwd=tmp_path)
    spec = load_policy(tmp_path / "site.covey").manifest.world
    assert (spec.agents, spec.steps, spec.r_com) == (3, 5, 25)
    (tmp_path / "far.csv").write_text("lat,lon\n48,9\n")
    assert covey_json("eval", "site.covey", "--set", "site=far.csv", cwd=tmp_path)["fairness"] <= 1
    assert "set site too" in refusal("eval", "site.covey", "--set", "cell_m=9", cwd=tmp_path)
    world = make_world(spec.name, spec.settings, agents=6)
    world.reset(0, [0, 1])
    assert (world.state.poi == np.transpose(CELLS).astype(int) + 13).all()


@pytest.mark.slow
def test_settings_that_a_policy_cannot_run_under_are_refused_with_the_difference():
    assert covey_json("eval", "--episodes", 1, "--set", "r_com=30", "--set", "steps=3")["agents"] == 20
    message = refusal("hil", "--set", "r_obs=9")
    assert "observes 1613 numbers" in message and "with r_obs = 13, not 9. " in message
    assert "size = 30, not 40" in refusal("eval", "surviving", "--set", "size=40")
    assert "made for the world 'ctc', not 'surviving'" in refusal("eval", "ctc", "--world", "surviving")


def test_a_setting_is_never_ignored_or_misread(tmp_path):
    assert make_world("uav-mbs", agents=5, fixed={"size": 150}).spec.settings["size"] == 150
    (tmp_path / "a.toml").write_text("r_com = 40")
    assert "go under [world]" in refusal("eval", "--config", tmp_path / "a.toml")
    texts = "False", "true", ".5", "1,2", "a.csv"
    assert [_setting(f"a={text}")[1] for text in texts] == [False, True, 0.5, (1, 2), "a.csv"]
