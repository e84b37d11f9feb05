import contextlib
import io
import zipfile

import numpy as np
import pytest
from handmade_policy import handmade
from hypothesis import given
from hypothesis import strategies as st
from stored_policies import altered
from toy_worlds import Mixed

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy import policy_file


def rezipped(content, name, change):
    """The file with one member changed. The member is left out if `change` returns None."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            data = change(old.read(member)) if member == name else old.read(member)
            if data is not None:
                new.writestr(member, data)
    return out.getvalue()


def test_the_shipped_policy_is_small_and_keeps_its_id_when_zipped_again(shipped):
    assert len(shipped.file.content) < 2e6
    assert policy_file.unpack(rezipped(shipped.file.content, "", None), "copy").id == shipped.id
    assert altered(shipped.file, temperature=2).id != shipped.id


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: b"", "is empty"),
        (lambda file: b"<html>Not found</html>", "not a Covey policy file"),
        (lambda file: file[: len(file) // 2], "cut off"),
        (lambda file: rezipped(file, "stages/0/1.onnx", lambda data: data[:-1] + b"x"), "altered: stages/0/1.onnx"),
        (lambda file: rezipped(file, "stages/0/2.onnx", lambda data: None), "a part is missing"),
        (
            lambda file: rezipped(file, "manifest.json", lambda text: text.replace(b"sample", b"greedy")),
            "altered: manifest",
        ),
        (lambda file: rezipped(file, "manifest.json", lambda text: b'{"format": 3}'), "format version 3.*Upgrade"),
        (lambda file: rezipped(file, "manifest.json", lambda text: b'{"a":' + b"[" * 100_000), "damaged|altered"),
    ],
)
def test_a_damaged_file_gets_one_clear_message(shipped, tmp_path, damage, words):
    (tmp_path / "bad.covey").write_bytes(damage(shipped.file.content))
    with pytest.raises(CoveyError, match=rf"bad\.covey.*({words})"):
        load_policy(tmp_path / "bad.covey")


def test_a_missing_file_a_folder_and_a_misspelt_name_are_told_apart(tmp_path):
    for name, words in (
        (tmp_path / "a.covey", "no policy file"),
        (tmp_path, "is a folder"),
        ("uav_mbs", "mean 'uav-mbs'"),
    ):
        with pytest.raises(CoveyError, match=words):
            load_policy(name)


def test_a_file_that_unpacks_past_the_limit_is_refused(shipped, monkeypatch):
    monkeypatch.setattr(policy_file, "MAX_BYTES", 4 << 20)
    with pytest.raises(CoveyError, match="unpacks to 5 MB"):
        policy_file.unpack(rezipped(shipped.file.content, "stages/0/0.onnx", lambda data: bytes(5 << 20)), "bomb")


def test_loading_runs_the_test_vectors(shipped, tmp_path):
    file = shipped.file
    last = file.vectors[0][-1]
    wrong = policy_file.TestVector(last.observation, last.heard, (np.frombuffer(last.scores, "<f4") + 0.01).tobytes())
    (tmp_path / "a.covey").write_bytes(
        policy_file.pack(file.manifest, file.stages, [[*file.vectors[0][:-1], wrong]]).content
    )
    with pytest.raises(CoveyError, match="fails its self-test on onnxruntime"):
        load_policy(tmp_path / "a.covey")


@pytest.fixture(scope="module")
def small_file():
    return handmade(Mixed().spec).file


@given(st.lists(st.tuples(st.integers(-900, 900), st.integers(0, 255)), min_size=1, max_size=4))
def test_changed_bytes_give_the_same_policy_or_a_clear_refusal(small_file, changes):
    content = bytearray(small_file.content)
    for place, value in changes:  # the zip's first header, and its directory
        content[place] = value
    with contextlib.suppress(CoveyError):
        found = policy_file.unpack(bytes(content), "fuzzed")
        assert (found.id, found.stages) == (small_file.id, small_file.stages)
