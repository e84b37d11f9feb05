import itertools
import json

import pytest
from deploying import NewPolicy, working_in_lab
from shell import covey_json
from stored_policies import altered

from covey.cli.deploy import main

HARD_NAMES = ["uav 1", 'it\'s "two" [bold]', "../$(touch hacked)"]
versions = itertools.count()


@pytest.fixture(scope="module")
def lab():
    """A flashed fleet of three real sshd servers. Every test leaves it whole and on one release."""
    with working_in_lab(*HARD_NAMES) as lab:
        lab.dry_run = covey_json("deploy", "flash", "--target", "linux", "--dry-run")
        lab.touched_by_dry_run = any((vehicle.home / "covey").exists() for vehicle in lab.vehicles)
        lab.first_flash = covey_json("deploy", "flash", "--target", "linux")
        yield lab


@pytest.fixture
def deploy(lab, capsys):
    """Runs a command in this process, where a test can interfere. Returns its JSON, or else its message."""

    def command(*arguments):
        capsys.readouterr()
        code = main([*map(str, arguments), "--json"])
        out, errors = capsys.readouterr()
        if not out:
            assert code != 0
            return errors
        result = json.loads(out)
        assert (code == 0) == result.get("go", result.get("done", not result.get("errors")))
        return result

    return command


@pytest.fixture
def new_policy(shipped, tmp_path):
    file = altered(shipped.file, origin={"version": next(versions)})
    (tmp_path / "new.covey").write_bytes(file.content)
    return NewPolicy(tmp_path / "new.covey", file.id)
