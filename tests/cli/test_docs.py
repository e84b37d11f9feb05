import contextlib
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from pages import blocks, commands
from shell import ROOT, covey

from covey.cli.main import main, make_parser
from covey.deploy.fleet import read_fleet
from covey.onboard.files.settings import read_toml
from covey.onboard.node.swarm_file import read_swarm, sensor_socket
from covey.onboard.tasks.ground_users import GroundUserSensor
from covey.train.resolve import resolve

PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    text = (ROOT / page).read_text()
    for line in re.findall(r"^ *(?:covey |(?=deploy ))([a-z].*)", text, re.M):
        make_parser().parse_args(shlex.split(line.split("&&")[0], comments=True))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


BRIEF = {
    "train": "--minutes 0.001 --validation 1 --worlds 5",
    "sweep": "--minutes 0.001 --validation 1 --worlds 2 --seeds 1 --test-episodes 2 --set steps=5",
    "eval": "--episodes 2",
    "hil": "--agents 8 --set steps=38",
    "mavlink": "--agents 2 --set steps=3",
}
"""Flags that go after a command's own, to shorten it."""
ELSEWHERE = "docs/own-world.md", "docs/vmas.md", "docs/deploy.md"
"""tests/worlds/test_own_world.py, tests/worlds/test_vmas.py and tests/deploy/test_flash.py follow these pages."""


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh") and page not in ELSEWHERE])
@pytest.mark.slow
def test_a_pages_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in ("docs/export.md", "docs/policies.md"):
        shutil.copytree(ROOT / "tests/samples/1/run", "runs/first")
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("covey ")]
    assert lines
    for words in commands("\n".join(lines)):
        words += BRIEF.get("mavlink" if "mavlink" in words else words[0], "").split()
        assert (covey(*words).returncode if words[0] == "sweep" else main(words)) == 0, words


@pytest.mark.parametrize("page", ["docs/worlds.md", "docs/policies.md", "docs/formats.md", "docs/own-network.md"])
@pytest.mark.slow
def test_a_pages_python_runs(page, tmp_path):
    (tmp_path / "flight").mkdir()
    (tmp_path / "flight/agent-007").symlink_to(ROOT / "tests/samples/1/flight/agent-001")
    for code in blocks(page, "python"):
        assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_the_pages_files_read_and_its_sensor_is_heard(tmp_path, monkeypatch):
    def saved(page, language, name):
        (tmp_path / name).write_text(blocks(f"docs/{page}.md", language)[0])
        return tmp_path / name

    assert resolve(read_toml(saved("training", "toml", "a.toml"))).world == {"r_com": 25}
    assert read_swarm(saved("flying", "toml", "a.toml")).rate_hz == 20
    assert read_fleet(saved("deploy", "toml", "a.toml")).vehicles[0].group == "hunter"
    saved("worlds", "csv", "users.csv")
    space = read_fleet(saved("first-flight", "toml", "a.toml")).map
    assert len(space.users) == 2
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "covey").mkdir()
    with contextlib.closing(GroundUserSensor(sensor_socket(tmp_path / "covey/node.sock"), space)) as sensor:
        subprocess.run([sys.executable, saved("first-flight", "python", "a.py")], check=True)
        sensor.poll(0)
        assert len(sensor.users()[0]) == 2
