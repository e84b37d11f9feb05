"""What the code generator must know of a CPU: its vectors, its registers, and how it multiplies bytes."""

from dataclasses import dataclass
from functools import cache, cached_property

import llvmlite.binding as llvm

CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: str
    """As LLVM lists them: "+avx2,-avx512f,..."."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self._feature_set

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def lanes(self) -> int:
        """The float32s in a vector register: of AVX-512, of AVX, or of NEON and SSE."""
        if self.has("avx512bw"):
            return 16
        return 8 if self.has("avx") else 4

    @property
    def accumulators(self) -> int:
        """The vector registers that can hold sums. Of the 32 or the 16 that there are, the rest hold the factors."""
        return 24 if self.is_arm or self.lanes == 16 else 12

    @cached_property
    def _feature_set(self) -> frozenset[str]:
        return frozenset(self.features.split(","))


@cache
def this_cpu() -> Cpu:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell, so the code uses only what every CPU of this kind has.
        return Cpu(llvm.get_process_triple(), "generic", "")
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
