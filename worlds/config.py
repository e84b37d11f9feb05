"""Reads the settings file that `--config` names: training settings at the top, and the world's under [world]."""

import os
from pathlib import Path
from typing import Any

from ..onboard.errors import CoveyError, unknown
from ..onboard.files.settings import read_toml

TRAINING_KEYS = frozenset(
    """
    algo preset minutes episodes total_steps seed device threads precision
    width heads head_width exchanges skip hierarchy gru deep aids note symmetry central_critic
    credit reward_scale gamma trace belief alpha alpha_rate entropy final_entropy delayed
    optimizer learning_rate decay clip worlds validation sequence batch loss other_teams
    replay burn_in updates target_interval epsilon_hold
    shaping regulariser second_term centred warm_up persistence tau update_every
    normalise round_updates trust full_rate_updates log_spread
    """.split()  # noqa: SIM905
)
"""`eval` and `hil` skip these keys and refuse any other. They may not import `train`, so a test compares the lists."""


def read_config(config: str | os.PathLike[str] | None) -> dict[str, Any]:
    """The file's settings, or none without a file. A site's path is relative to the file that names it."""
    if config is None:
        return {}
    if not isinstance(config, str | os.PathLike):
        raise CoveyError(f"config cannot be {config!r}. Give the path of a TOML file.")
    path = Path(config)
    try:
        settings = read_toml(path)
    except OSError as error:
        raise CoveyError(f"{path}: {error.strerror}. Check the path of the settings file.") from None
    known = {*TRAINING_KEYS, "world"}
    for key in settings:
        if key not in known:
            raise CoveyError(f"{path}: {unknown('setting', key, known)} The world's own go under [world].")
    table = settings.get("world", {})
    if not isinstance(table, dict):
        raise CoveyError(f"{path} has world = {table!r}. [world] is a table of the world's settings.")
    site = table.get("site")
    if isinstance(site, str) and site:
        table["site"] = str(path.parent / site)
    return settings
