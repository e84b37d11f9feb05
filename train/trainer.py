"""Runs a learner's rounds in a run's folder: validation, figures and checkpoints."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from ..onboard.errors import CoveyError
from ..worlds import WorldSource, make_world
from . import checkpoint
from .checkpoint import Score
from .figures import Figures
from .folder import BEST, LAST, SCORES, SETTINGS, describe, differences, locked, save_settings
from .learners.factory import make_learner
from .learners.learner import Learner
from .learners.optimiser import Diverged
from .settings import BUDGETS, Settings

SAVE_INTERVAL_S = 20
UNSAVED_SHARE = 0.1
"""A young run is saved more often than that: a kill loses at most this share of its time, and the round under way."""
VALIDATIONS = 20
"""They are spread evenly over the budget, but at least MIN_UPDATES apart."""
MIN_UPDATES = 200
VALIDATION_SEED = 1 << 33


class Trainer:
    def __init__(self, folder: Path, learner: Learner) -> None:
        self.folder = folder
        self.learner = learner
        self.saves = 0
        """How many checkpoints this trainer has written."""
        self._score: Score | None = None
        """The score of the present weights."""

    @classmethod
    def open(cls, folder: Path, source: WorldSource, settings: Settings) -> "Trainer":
        """For a run that may have been started. Its world must still be the one that it was trained in."""
        trained = checkpoint.load(folder / LAST)[0].world if (folder / LAST).exists() else None
        world = make_world(source, settings.world, trained=trained)
        return cls(folder, make_learner(source, settings, world))

    @property
    def finished(self) -> bool:
        """The budget is spent, and the last weights have been validated."""
        progress = self.learner.progress
        return self.learner.done >= 1 and progress.best is not None and progress.validated == progress.updates

    def rounds(self) -> Generator[dict[str, float], None, None]:
        """Go on from the last checkpoint, if there is one, and yield each round's figures. Closing this saves."""
        with locked(self.folder):
            if (self.folder / LAST).exists():
                self._resume()
            elif (self.folder / BEST).exists():
                raise CoveyError(f"{self.folder} has lost its {LAST}, so it cannot go on. Copy it again.")
            else:
                self._save(LAST)
            progress = self.learner.progress
            with closing(Figures(self.folder, progress.rounds, progress.episodes)) as figures:
                try:
                    yield from self._rounds(figures)
                except Diverged as error:
                    raise Diverged(
                        f"{error}, so the run has stopped. {self.folder / LAST} is the last good checkpoint. "
                        f"Try a learning rate below {self.learner.settings.optimiser.learning_rate}."
                    ) from None
                except (GeneratorExit, KeyboardInterrupt, CoveyError):  # a CoveyError here is the world's
                    self._save(LAST)
                    raise

    def restore(self, name: str) -> None:
        """Load one of the run's checkpoints into the learner."""
        header, tensors = checkpoint.load(self.folder / name)
        if changed := differences(header.settings, self.learner.settings, BUDGETS):
            raise CoveyError(f"{self.folder / name} was trained with {changed}. Put {SETTINGS} back.")
        for prefix, module in self.learner.modules().items():
            module.load_state_dict(checkpoint.part(tensors, f"{prefix}."))
        self.learner.optimiser.restore(checkpoint.part(tensors, "optimiser."))
        self.learner.progress = header.progress
        self._score = header.score

    def _rounds(self, figures: Figures) -> Iterator[dict[str, float]]:
        learner = self.learner
        progress = learner.progress
        saved_at_s = progress.seconds
        counted_until = time.monotonic()
        while learner.done < 1:
            stage = int(learner.done * VALIDATIONS)
            episodes_before = progress.episodes
            logged = learner.round()
            now = time.monotonic()
            progress.seconds += now - counted_until
            counted_until = now
            self._track_score(logged[learner.world.headline], progress.episodes - episodes_before)

            new_stage = int(learner.done * VALIDATIONS) > stage
            try:
                if learner.done >= 1 or (new_stage and progress.updates >= progress.validated + MIN_UPDATES):
                    logged["validation"] = self._validate()
            finally:  # the round counts, though its validation was interrupted
                figures.add(progress, logged)
            interval_s = min(SAVE_INTERVAL_S, UNSAVED_SHARE * progress.seconds)
            if learner.done >= 1 or progress.seconds - saved_at_s >= interval_s:
                self._save(LAST)
                saved_at_s = progress.seconds
            yield logged
        if not self.finished:  # an earlier process was interrupted in the last validation
            self._validate()
            self._save(LAST)

    def _track_score(self, score: float, episodes: int) -> None:
        """Keep a moving average over about as many training episodes as a validation has."""
        progress = self.learner.progress
        span = max(episodes, min(progress.episodes, self.learner.settings.learner.validation))
        before = score if progress.training_score is None else progress.training_score
        progress.training_score = before + episodes / span * (score - before)
        self._score = Score(self.learner.world.headline, progress.training_score, span, validated=False)

    def _validate(self) -> float:
        learner = self.learner
        progress = learner.progress
        episodes = learner.settings.learner.validation
        score = float(learner.evaluate(VALIDATION_SEED, episodes)[learner.world.headline].mean())
        self._score = Score(learner.world.headline, score, episodes, validated=True)
        progress.validated = progress.updates
        if progress.best is None or score >= progress.best:
            progress.best = score
            self._save(BEST)
        return score

    def _save(self, name: str) -> None:
        learner = self.learner
        states = {prefix: module.state_dict() for prefix, module in learner.modules().items()}
        if name == LAST:
            states["optimiser"] = learner.optimiser.tensors()
        tensors = {f"{prefix}.{key}": tensor for prefix, state in states.items() for key, tensor in state.items()}
        squares = [weights.detach().square() for weights in learner.model.parameters()]
        if not all(tensor.isfinite().all() for tensor in [*tensors.values(), *squares]):
            raise Diverged("The weights have overflowed")
        shape, temperature = learner.policy()
        header = checkpoint.Header(
            learner.world.spec, learner.settings.flat(), shape, temperature, learner.progress, self._score
        )
        checkpoint.save(self.folder / name, header, tensors)
        self.saves += 1

    def _resume(self) -> None:
        """The budget may be a new one."""
        self.restore(LAST)
        learner = self.learner
        progress = learner.progress
        # After a kill, BEST may be newer than LAST. It must not give way to a worse checkpoint.
        if (self.folder / BEST).exists():
            progress.best = checkpoint.load(self.folder / BEST)[0].progress.best
        if differences(describe(self.folder)[1].flat(), learner.settings):
            if learner.done >= 1:
                spent = f"{progress.episodes:,} episodes in {progress.seconds / 60:.1f} minutes"
                raise CoveyError(f"{self.folder} has already trained for {spent}. A new budget must be larger.")
            (self.folder / SCORES).unlink(missing_ok=True)
            save_settings(self.folder, learner.settings)


@contextmanager
def isolated_torch(device: str) -> Iterator[None]:
    """Give training the global state of torch that it needs, and afterwards put back the caller's."""
    threads = torch.get_num_threads()
    dtype = torch.get_default_dtype()
    gpus = range(0 if device == "cpu" else torch.cuda.device_count())
    try:
        torch.set_default_dtype(torch.float32)
        with torch.random.fork_rng(gpus, device_type="cuda"), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)
