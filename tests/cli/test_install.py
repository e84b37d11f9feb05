import json
import shlex
import shutil
import subprocess
import sys

import pytest
from shell import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_a_plain_install_from_a_wheel_and_from_a_git_url_flies_without_torch(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs"))
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    for words in ["init"], ["add", "."], [*author, "commit", "-m", "Test"]:
        run("git", *words, cwd=source)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = sys.executable, "-m", "pip", "--python", venv / "bin" / "python"
    run(*pip[:3], "wheel", "--no-deps", "--wheel-dir", tmp_path, source)

    for package in next(tmp_path.glob("covey-*.whl")), f"git+file://{source}":
        run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.lock", package)
        assert json.loads(run(venv / "bin" / "covey", "hil", "--agents", 3, "--json", cwd=tmp_path))["ticks"] == 100
        refused = subprocess.run(
            [venv / "bin" / "covey", "train", "uav-mbs", "--out", "run"], capture_output=True, cwd=tmp_path
        )
        cause, cure = refused.stderr.decode().split("run: ")
        *install, wanted = shlex.split(cure)
        assert "needs torch" in cause and install == [str(venv / "bin/python"), "-m", "pip", "install"]
        assert "[train]" in wanted and str(package).removeprefix("git+file://") in wanted
        run(*pip, "install", "--dry-run", "--no-deps", wanted)
        (site,) = venv.glob("lib/*/site-packages")
        assert (site / "covey" / "train").is_dir() and not (site / "train").exists()
        installed = {path.relative_to(site / "covey") for path in (site / "covey").rglob("*.py")}
        packages = {path.parts[0] for path in installed}
        assert installed == {path.relative_to(source) for name in packages for path in (source / name).rglob("*.py")}
        run(*pip, "uninstall", "--yes", "covey")
