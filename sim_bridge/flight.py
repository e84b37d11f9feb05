"""The former home of `fly_on_bridge`, until its callers have moved."""

from .bridge_flight import fly_on_bridge as fly

__all__ = ["fly"]
