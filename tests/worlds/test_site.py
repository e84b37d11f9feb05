import numpy as np
import pytest
from shell import covey_json, refusal

from covey.cli.options import _setting
from covey.onboard import CoveyError, load_policy
from covey.onboard.tasks.site import Frame, read_site
from covey.worlds import make_world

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
