import json
import signal

import numpy as np
import pytest
import safetensors.torch
import torch
from shell import ROOT, covey_json, refusal, start, wait_for
from tensorboardX.proto.event_pb2 import Event

from covey.onboard import CoveyError
from covey.train import checkpoint, folder
from covey.train.figures import read_figures
from covey.train.resolve import resolve
from covey.train.trainer import Trainer
from covey.worlds import make_world

SMALL = {"width": 8, "note": 8, "worlds": 5, "validation": 2, "threads": 1, "world": {"steps": 10}}
TOML = "width = 8\r\nnote = 8\r\nworlds = 5\r\nvalidation = 2\r\nthreads = 1\r\n[world]\r\nsteps = 10\r\n"


@pytest.fixture
def train(tmp_path):
    """The start of a command. Its settings file is as Notepad saves one."""
    (tmp_path / "small.toml").write_text(TOML, encoding="utf-8-sig", newline="")
    return "train", "uav-mbs", "--out", tmp_path / "run", "--config", tmp_path / "small.toml"


def new_trainer(place, **given):
    settings = resolve(SMALL | given)
    if not place.exists():
        folder.create(place, "uav-mbs", settings)
    return Trainer.open(place, "uav-mbs", settings)


def same_weights(*places):
    a, b = (checkpoint.load(place / folder.LAST)[1] for place in places)
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.slow
def test_a_run_holds_its_settings_versions_figures_and_checkpoints_and_is_never_overwritten(train, tmp_path):
    result = covey_json(*train, "--episodes", 12, "--seed", 7, "--no-skip")
    run = tmp_path / "run"
    record, settings = folder.describe(run)
    assert (record.seed, settings.network.skip, settings.network.width, settings.world) == (
        7,
        False,
        8,
        make_world("uav-mbs", {"steps": 10}).spec.settings,
    )
    assert record.versions["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    rows = read_figures(run)
    assert rows[-1]["episodes"] == result["episodes"] == 12
    assert rows[-1]["validation"] == pytest.approx(result["best"])
    assert checkpoint.load(run / folder.BEST)[0].progress.best == result["best"]

    events = next((run / "tensorboard").iterdir()).read_bytes()
    tags = set()
    while events:
        size = int.from_bytes(events[:8], "little")
        tags |= {value.tag for value in Event.FromString(events[12 : 12 + size]).summary.value}
        events = events[16 + size :]
    assert {"cfe", "q_loss", "alpha"} <= tags

    before = (run / folder.LAST).read_bytes()
    assert "will not write over it" in refusal(*train, "--episodes", 12)
    assert "seed = 7, not 8" in refusal(*train, "--resume", "--seed", 8)
    assert (run / folder.LAST).read_bytes() == before


@pytest.mark.parametrize("given", [{"episodes": 20}, {"episodes": 12, "preset": "paper", "head_width": 8, "note": 0}])
@pytest.mark.slow
def test_a_seed_and_a_budget_in_episodes_give_the_same_weights_twice(tmp_path, given):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        list(new_trainer(tmp_path / name, seed=seed, **given).rounds())
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert not same_weights(tmp_path / "a", tmp_path / "c")


def test_the_best_checkpoint_is_that_of_the_highest_validation(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.train.trainer.MIN_UPDATES", 0)
    run = new_trainer(tmp_path / "run", episodes=15)
    scores = iter([1.0, 3.0, 2.0])
    run.learner.evaluate = lambda seed, episodes: {"cfe": np.array([next(scores)])}
    list(run.rounds())
    best = checkpoint.load(run.folder / folder.BEST)[0].progress
    assert (best.best, best.episodes) == (3, 10)


@pytest.mark.slow
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    list(new_trainer(tmp_path / "whole", episodes=30).rounds())
    rounds = new_trainer(tmp_path / "broken", episodes=30).rounds()
    next(rounds)
    next(rounds)
    with pytest.raises(CoveyError, match="Another process is training"):
        next(new_trainer(tmp_path / "broken", episodes=30).rounds())
    rounds.close()
    list(new_trainer(tmp_path / "broken", episodes=30).rounds())
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.slow
def test_ctrl_c_saves_and_a_killed_run_goes_on_from_its_last_checkpoint(train, tmp_path):
    run = tmp_path / "run"

    def stop_later(how, *flags):
        rounds = len(read_figures(run))
        process = start(*train, "--json", *flags)
        wait_for(lambda: len(read_figures(run)) > rounds + 2)
        process.send_signal(how)
        return process.communicate()[0], process.returncode

    output, code = stop_later(signal.SIGINT, "--episodes", 300)
    saved = checkpoint.load(run / folder.LAST)[0].progress
    assert code == 130 and json.loads(output)["episodes"] == saved.episodes == read_figures(run)[-1]["episodes"]
    stop_later(signal.SIGKILL, "--resume")
    assert covey_json(*train, "--resume")["finished"]
    rows = read_figures(run)
    assert [row["rounds"] for row in rows] == list(range(1, len(rows) + 1))
    assert rows[saved.rounds - 1]["seconds"] == pytest.approx(saved.seconds)


@pytest.mark.slow
def test_a_finished_run_goes_on_to_a_new_budget_but_not_from_altered_or_missing_files(tmp_path):
    run = tmp_path / "run"
    list(new_trainer(run, episodes=5, clip="inf").rounds())
    (run / "figures.csv").write_text((run / "figures.csv").read_text() + ",,,\n", "utf-8-sig")  # as Excel saves it
    assert covey_json("train", "uav-mbs", "--out", run, "--resume", "--episodes", 10)["episodes"] == 10
    assert folder.describe(run)[1].budget.episodes == 10 and [row["rounds"] for row in read_figures(run)] == [1, 2]
    with pytest.raises(CoveyError, match="already trained for 10 episodes"):
        next(new_trainer(run, episodes=7, clip="inf").rounds())
    with pytest.raises(CoveyError, match="trained with width = 8, not 16"):
        next(new_trainer(run, episodes=10, width=16).rounds())
    content = (run / folder.LAST).read_bytes()
    (run / folder.LAST).write_bytes(content[:-9000] + bytes(9000))
    with pytest.raises(CoveyError, match="do not match their checksum"):
        checkpoint.load(run / folder.LAST)
    (run / folder.LAST).unlink()
    with pytest.raises(CoveyError, match="has lost its last"):
        next(new_trainer(run, episodes=10).rounds())
    for content in b"episodes;seconds\n1;2,5\n", "episodes\n".encode("utf-16"), b"a\n1\n":
        (run / "figures.csv").write_bytes(content)
        with pytest.raises(CoveyError, match="not as Covey wrote it"):
            read_figures(run)


def test_a_loss_that_turns_non_finite_stops_the_run_and_keeps_a_good_checkpoint(tmp_path):
    with pytest.raises(CoveyError, match="last good checkpoint"):
        list(new_trainer(tmp_path / "run", episodes=200, learning_rate=1e30).rounds())
    assert all(tensor.abs().max() < 1e4 for tensor in checkpoint.load(tmp_path / "run" / folder.LAST)[1].values())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
@pytest.mark.slow
def test_a_missing_gpu_is_named_before_a_folder_is_made(train, tmp_path):
    assert "cuda is not available" in refusal(*train, "--device", "cuda")
    assert not (tmp_path / "run").exists()


def play_rounds(trainer, count):
    """Leaves the run open, so that its folder is as a kill would leave it."""
    rounds = trainer.rounds()
    for _ in range(count):
        next(rounds)
    return rounds


@pytest.mark.slow
def test_a_run_that_is_killed_before_any_validation_has_its_trained_weights_and_their_score(tmp_path):
    trainer = new_trainer(tmp_path / "run", minutes=30)
    rounds = trainer.rounds()
    first_score = next(rounds)["cfe"]
    found = checkpoint.load_trained(trainer.folder)
    assert found.header.score == checkpoint.Score("cfe", first_score, 5, validated=False)
    assert "last.safetensors, after 5 episodes" in found.describe() and "training episodes" in found.describe()
    for _ in range(15):
        next(rounds)
        saved = checkpoint.load_trained(trainer.folder).header.progress
        assert saved.seconds >= 0.9 * trainer.learner.progress.seconds


def test_untrained_weights_are_refused(tmp_path):
    trainer = new_trainer(tmp_path / "run", episodes=1, preset="paper", head_width=8)
    with pytest.raises(CoveyError, match="has no checkpoint"):
        checkpoint.load_trained(trainer.folder)
    list(trainer.rounds())  # its first update would have come after 100 steps
    for path in trainer.folder, trainer.folder / folder.BEST, trainer.folder / folder.LAST:
        with pytest.raises(CoveyError, match="untrained weights"):
            checkpoint.load_trained(path)


@pytest.mark.parametrize(("later_score", "taken"), [(0.9, folder.LAST), (0.1, folder.BEST)])
def test_a_run_that_stopped_between_validations_gives_its_better_weights(tmp_path, monkeypatch, later_score, taken):
    trainer = new_trainer(tmp_path / "run", episodes=50)
    real_round = trainer.learner.round
    scores = iter([0.5, later_score])
    trainer.learner.round = lambda: real_round() | {"cfe": next(scores)}
    with monkeypatch.context() as often:
        often.setattr("covey.train.trainer.MIN_UPDATES", 0)
        rounds = play_rounds(trainer, 1)
    next(rounds)
    rounds.close()
    found = checkpoint.load_trained(trainer.folder)
    assert found.path.name == taken and found.header.score.validated == (taken == folder.BEST)


def test_a_best_checkpoint_that_is_newer_than_the_last_survives_a_resume(tmp_path):
    run = tmp_path / "run"
    play_rounds(new_trainer(run, episodes=10), 1).close()
    older = (run / folder.LAST).read_bytes()
    for score in 3.0, 1.0:
        trainer = new_trainer(run, episodes=10)
        trainer.learner.evaluate = lambda seed, episodes, score=score: {"cfe": np.array([score])}
        list(trainer.rounds())
        (run / folder.LAST).write_bytes(older)  # as if the kill had come between the two files
    assert checkpoint.load(run / folder.BEST)[0].score.value == 3


def test_a_run_that_is_interrupted_in_its_last_validation_makes_that_up(tmp_path):
    def interrupt(seed, episodes):
        raise KeyboardInterrupt

    trainer = new_trainer(tmp_path / "run", episodes=5)
    trainer.learner.evaluate = interrupt
    with pytest.raises(KeyboardInterrupt):
        list(trainer.rounds())
    assert not trainer.finished and read_figures(trainer.folder)[-1]["episodes"] == 5
    resumed = new_trainer(trainer.folder, episodes=5)
    assert list(resumed.rounds()) == [] and resumed.finished
    assert checkpoint.load_trained(trainer.folder).header.score.validated


def test_checkpoints_of_format_1_load_with_their_scores():
    for path in ROOT / "tests/samples/1/run", ROOT / "docs/results/uav-mbs.safetensors":
        found = checkpoint.load_trained(path)
        assert checkpoint.policy_network(found.header, found.tensors).group(0).feature_weights.any()
        assert found.header.score.value == found.header.progress.best


def test_a_foreign_safetensors_file_is_not_called_damaged(tmp_path):
    safetensors.torch.save_file({"weight": torch.ones(2)}, tmp_path / "theirs.safetensors", {"format": "pt"})
    with pytest.raises(CoveyError, match=r"`covey train` did not write.*export_module"):
        checkpoint.load_trained(tmp_path / "theirs.safetensors")


@pytest.mark.parametrize(
    ("users", "words"),
    [
        ([[0.0, 0.0]] * 499, "users = a list of 500, not a list of 499"),
        ([[0.0, 0.0]] * 499 + [[0.0, 7.0]], "users[499] = [0.0, 0.0], not [0.0, 7.0]"),
    ],
)
def test_a_resume_in_another_world_names_only_what_differs(tmp_path, users, words):
    folder.create(tmp_path, "uav-mbs", resolve({"world": {"steps": 10, "users": [[0.0, 0.0]] * 500}}))
    with pytest.raises(CoveyError) as refused:
        folder.settings_to_resume(tmp_path, "uav-mbs", {"world": {"steps": 10, "users": users}})
    assert f"was started with the world's {words}. Leave that out" in str(refused.value)
