import pytest

from covey.train import folder
from covey.train.curves import AXES, compare
from covey.train.resolve import resolve


def write_run(path, seed, width, rounds):
    """`rounds` has each round's episodes, minutes and reward."""
    folder.create(path, "uav-mbs", resolve({"seed": seed, "width": width}))
    rows = [f"{episodes},{60 * minutes},{100 * episodes},{reward}\n" for episodes, minutes, reward in rounds]
    (path / "figures.csv").write_text("".join(["episodes,seconds,total_steps,reward\n", *rows]))


def test_seeds_are_aligned_on_each_axis(tmp_path):
    write_run(tmp_path / "fast", 0, 64, [(10, 1, 1.0), (20, 2, 2.0), (30, 3, 3.0), (40, 4, 4.0)])
    write_run(tmp_path / "slow", 1, 64, [(10, 2, 1.0), (20, 4, 2.0)])
    (variant,) = compare([tmp_path])
    by_episodes = variant["curves"]["reward"]["episodes"]
    assert (by_episodes.episodes, by_episodes.mean) == ([10, 20, 30, 40], [1, 2, 2.5, 3])
    by_minutes = variant["curves"]["reward"]["minutes"]
    assert (by_minutes.minutes, by_minutes.lowest, by_minutes.highest) == ([2, 3, 4], [1, 1.5, 2], [2, 3, 4])


@pytest.mark.parametrize("axis", AXES)
def test_curves_end_in_the_order_of_the_runs_own_last_scores(tmp_path, axis):
    write_run(tmp_path / "a0", 0, 64, [(10, 1, 0.1), (20, 2, 0.2), (30, 3.1, 0.9)])
    write_run(tmp_path / "a1", 1, 64, [(10, 1.5, 0.1), (20, 3, 0.5)])
    write_run(tmp_path / "b0", 0, 96, [(10, 1.5, 0.3), (20, 3, 0.6)])
    write_run(tmp_path / "b1", 1, 96, [(10, 1.5, 0.3), (20, 3, 0.6)])
    assert [variant["curves"]["reward"][axis].mean[-1] for variant in compare([tmp_path])] == [0.7, 0.6]
