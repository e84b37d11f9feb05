"""`train`, the Python call behind `covey train`."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..onboard.errors import CoveyError, require
from ..worlds import WorldSource, world_name
from . import folder
from .request import Request
from .resolve import resolve
from .settings import BUDGETS, Settings

if TYPE_CHECKING:
    from .trainer import Trainer


@dataclass(frozen=True)
class RoundReport:
    """What `train` tells its `on_round` callback after each round."""

    episodes: int
    """How many episodes the run has trained on."""
    score_name: str
    score: float
    """The world's main score in this round's episodes."""
    figures: dict[str, float]
    """All that the round logged: scores, losses, entropy, the temperature, and any `validation` score."""


ProgressCallback = Callable[[float, float], object]
RoundCallback = Callable[[RoundReport], object]


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    """The run's folder, which `export_run` takes."""
    settings: Settings
    finished: bool
    """Whether the whole budget is spent."""
    episodes: int
    updates: int
    minutes: float
    score_name: str
    best: float | None
    """The best validation score, if there has been a validation."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C has ended a training, and `run` has been saved. It goes on with `resume=True`."""

    def __init__(self, run: TrainedRun) -> None:
        super().__init__(f"{run.folder} is saved after {run.episodes:,} episodes.")
        self.run = run


def train(
    world: WorldSource,
    *,
    out: str | PathLike[str],
    minutes: float | None = None,
    episodes: int | None = None,
    algo: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    agents: int | None = None,
    set: Mapping[str, Any] | None = None,
    config: str | PathLike[str] | None = None,
    resume: bool = False,
    progress: ProgressCallback | None = None,
    on_round: RoundCallback | None = None,
    **settings: bool | float | str | None,
) -> TrainedRun:
    """Train a policy, and keep its checkpoints and figures in the folder `out`. Nothing is printed.

    The keywords are the flags of `covey train`. One that is left out, or None, has the preset's value.

    Args:
        world: A built-in world's name, "MODULE:FACTORY", or the function or class that makes your environment.
        out: A new or empty folder, or with `resume` the run to go on with.
        minutes: The budget in time. `episodes` or `total_steps` may give it instead.
        episodes: The budget in episodes.
        algo: The learner, such as "soft-hgrn" or "ppo".
        preset: "fast" or "paper".
        seed: Seeds the weights, the episodes and the radio model.
        agents: The team's size.
        set: The world's own settings, such as {"r_com": 25}. For your own world, the factory's keyword arguments.
        config: A TOML file of settings. The keywords go on top of it.
        resume: Go on with the run in `out`, to its own budget or to a new one.
        progress: Called after each round with (done, total): the share of the budget that is spent, and 1.
        on_round: Called after each round with its scores and losses. If a callback raises, the run is saved first.
        **settings: Any other flag of `covey train --help`, such as `learning_rate=1e-3` or `gru=False`.

    Raises:
        CoveyError: A setting, the world or the folder is wrong, or the training has diverged.
        Interrupted: Ctrl-C came. This is a KeyboardInterrupt, and the run has been saved.
    """
    require("train")
    if not isinstance(out, str | PathLike):
        raise CoveyError(f"out cannot be {out!r}. Give the path of the run's folder.")
    for name, callback in {"progress": progress, "on_round": on_round}.items():
        if callback is not None and not callable(callback):
            raise CoveyError(f"{name} cannot be {callback!r}. Give a function, such as print.")
    common = {"minutes": minutes, "episodes": episodes, "algo": algo, "preset": preset, "seed": seed}
    request = Request(world, config, agents, set, common | settings)
    out = Path(out)
    if resume:
        resolved = folder.settings_to_resume(out, world_name(world), request.given, may_change=BUDGETS)
    else:
        folder.check_new(out)
        resolved = resolve(request.given, request.world.spec)

    from .learners.factory import make_learner
    from .trainer import Trainer, isolated_torch

    with isolated_torch(resolved.run.device):
        if resume:
            trainer = Trainer.open(out, world, resolved)
        else:
            trainer = Trainer(out, make_learner(world, resolved, request.world))
            folder.create(out, world_name(world), resolved)
        try:
            _run_rounds(trainer, progress, on_round)
        except KeyboardInterrupt:
            raise Interrupted(_summary(trainer)) from None
    return _summary(trainer)


def _run_rounds(trainer: "Trainer", progress: ProgressCallback | None, on_round: RoundCallback | None) -> None:
    learner = trainer.learner
    score_name = learner.world.headline
    with learner.interrupts.deferred(), closing(trainer.rounds()) as rounds:
        for figures in rounds:
            with learner.interrupts.allowed():
                if progress:
                    progress(learner.done, 1.0)
                if on_round:
                    on_round(RoundReport(learner.progress.episodes, score_name, figures[score_name], figures))


def _summary(trainer: "Trainer") -> TrainedRun:
    learner = trainer.learner
    return TrainedRun(
        folder=trainer.folder,
        settings=learner.settings,
        finished=trainer.finished,
        episodes=learner.progress.episodes,
        updates=learner.progress.updates,
        minutes=learner.progress.seconds / 60,
        score_name=learner.world.headline,
        best=learner.progress.best,
    )
