"""docs/python.md."""

import re
import subprocess
import sys

import pytest
from pages import blocks
from shell import ROOT

from covey.viewer import load_flight


@pytest.mark.slow
def test_the_example_runs_as_a_plain_script_and_covey_adds_no_output(tmp_path):
    (code,) = blocks("docs/python.md", "python")
    (tmp_path / "example.py").write_text(code)
    from_importing_pyg = "ignore::FutureWarning:torch.jit._script"
    done = subprocess.run(
        [sys.executable, "-W", from_importing_pyg, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Wrote a.covey") and "CFE 0." in done.stdout and "Wrote mine.covey" in done.stdout
    assert len(load_flight(tmp_path / "flight").ticks) == 4 * 20


def test_the_page_lists_exactly_the_tables_columns():
    text = (ROOT / "docs/python.md").read_text().partition("`ticks` has a row")[2]
    tables = load_flight(ROOT / "tests/samples/1/flight")
    for part, table in zip(text.split("`messages` has a row"), [tables.ticks, tables.messages], strict=True):
        first_cells = " ".join(re.findall(r"^\| (`.*?) \|", part, re.M))
        assert set(re.findall(r"`(\w+)`", first_cells)) - {"action_0", "action_1", "z"} == set(table.columns)
