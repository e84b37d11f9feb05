"""Why a policy cannot be compiled."""

from ...errors import CoveyError


class NotCovered(CoveyError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The compiled back end does not cover {what}, so this policy needs onnxruntime.")
