"""The range of values of one variable."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class VariableRange:
    """The closed range [`low`, `high`] of a real or integer variable. Either bound may be infinite."""

    low: float = -math.inf
    high: float = math.inf
    is_integer: bool = False

    @property
    def is_unbounded(self) -> bool:
        """True if either bound is infinite."""
        return math.isinf(self.high - self.low)
