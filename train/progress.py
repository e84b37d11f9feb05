"""How far a training has come. This needs no torch."""

from msgspec import Struct


class Progress(Struct):
    """All that a learner holds besides tensors."""

    alpha: float
    """The entropy temperature."""
    rounds: int = 0
    episodes: int = 0
    updates: int = 0
    seconds: float = 0.0
    validated: int = 0
    """The number of updates at the last validation."""
    best: float | None = None
    """The highest validation score so far."""
    steps: int = 0
    teacher_alphas: list[float] = []
    """The temperatures of discrete MRF's teachers."""
    reward_scale: float = 0.0
    """Measured once there has been any reward, if the settings leave it open."""
    training_score: float | None = None
    """A moving average of the score in the training episodes."""
