import json
import os
import tarfile
from pathlib import Path

import pytest
from deploying import working_in_lab
from lab import IS_ROOT, run
from shell import covey_json, refusal

from covey.deploy.payload import read_payload

TEGRA = "# R{} (release), REVISION: {}, GCID: 37537400, BOARD: generic, EABI: aarch64\n"
ARM = os.environ.get("COVEY_TEST_AARCH64")
"""A prefix with an aarch64 Python 3.10 and its sysroot, as `make test-jetson` makes."""
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def payload(tmp_path_factory):
    path = tmp_path_factory.mktemp("payload") / "payload.tar"
    covey_json("deploy", "pack", "--target", "jetson", "--jetpack", 6, "--out", path)
    return path


@pytest.fixture
def lab():
    with working_in_lab() as empty_lab:
        yield empty_lab


def test_the_payload_has_aarch64_wheels_and_a_policy_in_140_mb(payload, shipped):
    assert payload.stat().st_size < 140e6
    assert read_payload(payload).policy.id == shipped.id
    with tarfile.open(payload) as archive:
        wheels = [name for name in archive.getnames() if name.endswith(".whl")]
    assert all("aarch64" in name or "none-any" in name for name in wheels)
    assert {name.split("-")[0] for name in wheels} >= {"llvmlite", "numpy", "onnxruntime", "pyzmq"}
    assert any(name.startswith("numpy-1.") for name in wheels)


def test_an_altered_or_cut_off_payload_is_refused(payload, tmp_path):
    content = payload.read_bytes()
    for words, damaged in (
        ("was altered", content[:20_000_000] + b"x" * 9 + content[20_000_009:]),
        ("cut off", content[:9_000_000]),
    ):
        (tmp_path / "bad.tar").write_bytes(damaged)
        assert words in refusal("deploy", "flash", "--target", "jetson", "--payload", tmp_path / "bad.tar")


@pytest.mark.skipif(not IS_ROOT, reason="puts a file in the vehicle's /etc")
def test_jetpack_5_and_a_board_that_is_no_jetson_are_refused_untouched(lab, payload):
    old = lab.add("old", {"nv_tegra_release": TEGRA.format(35, "4.1")})
    other = lab.add("other")
    assert "old: JetPack 5 is not supported" in refusal("deploy", "flash", "--target", "jetson", "--skip", "other")
    assert "other: The board is no Jetson" in refusal("deploy", "flash", "--target", "jetson")
    dry_run = "deploy", "flash", "--target", "linux", "--payload", payload, "--dry-run"
    assert "the payload is for JetPack 6" in refusal(*dry_run)
    assert not (old.home / "covey").exists()
    assert not (other.home / "covey").exists()


@pytest.mark.skipif(not ARM, reason="run it with `make test-jetson`")
@pytest.mark.timeout(1800)
def test_a_jetpack_6_board_under_qemu_takes_the_real_payload_and_flies(lab, payload, shipped):
    orin = lab.add("orin")
    root = lab.folder / "root"
    arm = lab.folder / "arm"
    run("cp", "-a", ARM, arm)  # The vehicle's user can read it there.
    run("cp", "-a", Path(ARM, "aarch64-conda-linux-gnu/sysroot"), root)
    for name, text in (
        ("etc/nv_tegra_release", TEGRA.format(36, "4.3")),
        ("proc/device-tree/model", "NVIDIA Jetson Orin Nano\0"),
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    orin.set_python(f"qemu-aarch64 -cpu cortex-a76 -L {root} -E LD_LIBRARY_PATH={arm}/lib {arm}/bin/python3.10")
    lab.fleet.write_text("rate_hz = 1\n" + lab.fleet.read_text())

    (vehicle,) = covey_json("deploy", "flash", "--target", "jetson", "--payload", payload)["vehicles"]
    assert (vehicle["go"], vehicle["policy"], vehicle["backend"]) == (True, shipped.id, "compiled")
    bench = json.loads(next(orin.home.glob("covey/releases/*/bench.json")).read_text())
    assert bench["board"].startswith("NVIDIA Jetson Orin Nano (aarch64")
    assert bench["versions"]["numpy"].startswith("1.")
    assert "needs an NVIDIA GPU" in bench["unavailable"]["tensorrt"]
    flown = covey_json("hil", "--fleet", lab.fleet, "--agents", 5)
    assert flown["cfe"] == pytest.approx(covey_json("eval", "--agents", 5, "--episodes", 1)["cfe"])
