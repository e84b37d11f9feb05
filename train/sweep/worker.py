"""What a Ray worker does. It gets a run's files and sends them back, so that a cluster needs no shared disk."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ...onboard.files.writing import write_atomically
from .. import folder
from ..settings import Settings

TEST_SEED = 0

Files = dict[str, bytes]


def train_trial(files: Files, settings: Settings, test_episodes: int) -> Iterator[tuple[float, Files]]:
    """Go on with a run. Yields the share that is done and, after each checkpoint, the run's files."""
    from ..trainer import Trainer

    with tempfile.TemporaryDirectory(prefix="covey-") as scratch:
        run = Path(scratch)
        write_files(run, files)
        record, _ = folder.describe(run)
        trainer = Trainer.open(run, record.world, settings)
        saves_sent = 0
        for _figures in trainer.rounds():
            yield 0.99 * trainer.learner.done, read_files(run) if trainer.saves > saves_sent else {}
            saves_sent = trainer.saves
        trainer.restore(folder.BEST)
        scores = {name: values.tolist() for name, values in trainer.learner.evaluate(TEST_SEED, test_episodes).items()}
        yield 1.0, read_files(run) | {folder.SCORES: msgspec.json.encode(scores)}


def read_files(run: Path) -> Files:
    """The last checkpoint comes last, so that a copy that is cut short is never ahead of its figures."""
    paths = sorted((path for path in run.rglob("*") if path.is_file()), key=lambda path: path.name == folder.LAST)
    return {str(path.relative_to(run)): path.read_bytes() for path in paths}


def write_files(run: Path, files: Files) -> None:
    for name, content in files.items():
        write_atomically(run / name, content)
