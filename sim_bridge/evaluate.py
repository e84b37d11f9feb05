"""The old name of `scoring.play_episodes`, until its callers have moved."""

from .scoring import play_episodes as evaluate

__all__ = ["evaluate"]
