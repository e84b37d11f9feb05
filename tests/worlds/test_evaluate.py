"""The Python API's `evaluate`."""

import inspect
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cue_worlds import Cue, Keys
from shell import covey_json

from covey.cli.main import make_parser
from covey.onboard import CoveyError
from covey.sim_bridge import evaluate
from covey.train.settings import SETTING_NAMES
from covey.worlds.config import TRAINING_KEYS


def test_the_keywords_are_the_commands_flags_with_the_same_defaults():
    flags = vars(make_parser().parse_args(["eval"])) | {"set": None}
    keywords = {name: parameter.default for name, parameter in inspect.signature(evaluate).parameters.items()}
    del keywords["progress"]
    assert keywords == {
        name: value for name, value in flags.items() if name not in ("json", "version", "handler", "parser")
    }


@pytest.mark.slow
def test_it_returns_what_json_prints_and_prints_nothing(tmp_path, capfd):
    (tmp_path / "users.csv").write_text("x,y\n0,0\n40,40\n")
    (tmp_path / "field.toml").write_text('width = 8\n[world]\nsite = "users.csv"\n')
    config = tmp_path / "field.toml"
    result = evaluate(episodes=3, seed=np.int64(4), agents=5, config=config, set={"steps": 5}, loss=0.3, burst=2)
    assert capfd.readouterr() == ("", "")
    flags = "--episodes 3 --seed 4 --agents 5 --set steps=5 --loss 0.3 --burst 2"
    assert result == covey_json("eval", *flags.split(), "--config", config)


def test_a_factory_plays_the_same_as_an_object_and_by_name():
    by_name = evaluate("random", world="cue_worlds:Keys", episodes=4)
    assert evaluate("random", world=Keys, episodes=4) == by_name
    assert evaluate("random", world=partial(Keys, mask=False), episodes=4) == by_name
    assert evaluate("random", world=lambda: Keys(), episodes=4)["reward"] == by_name["reward"]


@pytest.mark.slow
def test_progress_rises_to_the_total_and_can_stop_the_evaluation():
    calls = []
    evaluate("random", episodes=30, set={"steps": 7}, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls) and calls[0][0] < 30 and calls[-1] == (30, 30)
    with pytest.raises(ZeroDivisionError):
        evaluate("random", episodes=10**5, progress=lambda done, total: 1 / 0)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"episodes": 0}, "episodes cannot be 0"),
        ({"episodes": 2.5}, "whole number"),
        ({"agents": True}, "agents cannot be True"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"seed": 10**400}, "seed cannot be"),
        ({"loss": 30}, "Write 0.3 for 30%"),
        ({"delay": float("nan")}, "delay cannot be nan"),
        ({"partition": "0.5"}, "partition cannot be '0.5'"),
        ({"burst": 3}, "Add --loss"),
        ({"set": ["r_com=3"]}, "Give a dictionary"),
        ({"set": {"rcom": 3}}, "Did you mean 'r_com'"),
        ({"set": {"site": Path("missing.csv")}}, "missing.csv: No such file"),
        ({"config": "missing.toml"}, "missing.toml: No such file"),
        ({"config": {"world": {}}}, "path of a TOML file"),
        ({"policy": Path("missing.covey")}, "no policy file missing.covey"),
        ({"policy": 3}, "policy cannot be"),
        ({"world": "uav-mbz"}, "Did you mean 'uav-mbs'"),
        ({"world": Cue}, "ships no policy for cue_worlds:Cue"),
        ({"policy": "random", "world": ""}, "Unknown world ''"),
        ({"policy": "random", "world": Cue()}, "makes a new environment"),
        ({"policy": "random", "world": Keys, "set": {"order": object()}}, "cannot store"),
        ({"progress": True}, "progress cannot be True"),
    ],
)
def test_a_bad_value_is_named(keywords, words):
    with pytest.raises(CoveyError, match=words):
        evaluate(**keywords)


def test_a_config_file_may_hold_exactly_the_training_settings():
    assert {*TRAINING_KEYS, "world"} == set(SETTING_NAMES)
