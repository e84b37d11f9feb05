"""Finds the back ends that work on this machine, and the fastest of them."""

from .bench import load_for_flight as load_for_flight
