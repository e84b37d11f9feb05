"""What has gone wrong with a node's process."""

import signal
from typing import NamedTuple

from ..onboard.errors import CoveyError


class NodeFault(NamedTuple):
    description: str
    """This completes the sentence "The node ..."."""
    frozen: bool = False
    """The process has been stopped by a signal, and may yet go on."""

    @staticmethod
    def of_exit(code: int, last_log_line: str) -> "NodeFault":
        description = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"ended with exit code {code}"
        if last_log_line:
            description += f": {last_log_line}"
        return NodeFault(description)

    def as_error(self, agent: int, when: str) -> CoveyError:
        description = self.description.removesuffix(".")
        return CoveyError(f"The flight has ended, because node {agent} failed {when}. The node {description}.")
