"""Networks, learners, runs and sweeps. Importing this package does not import torch.

`train` in `api.py` is the way in. It resolves the `settings`, makes a learner from `learners/` around the `network/`,
and has a `trainer` run its rounds and write the run's `folder`.
"""

from .api import Interrupted, RoundReport, TrainedRun, train

__all__ = ["Interrupted", "RoundReport", "TrainedRun", "train"]
