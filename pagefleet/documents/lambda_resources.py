"""The memory and time that a Lambda function can spare for a user's file."""

import time
from dataclasses import dataclass

MB_PER_CORE = 1769
# Reserved for the function's own process, Lambda's runtime and the code of both processes. See docs/deploy.md.
_RESERVED_MB = 220


@dataclass(frozen=True)
class LambdaResources:
    function_mb: int
    stop_at: float
    """A `time.monotonic` deadline for work on the file, early enough for the function to record why it stopped."""

    @property
    def opener_mb(self) -> int:
        return self.function_mb - _RESERVED_MB

    @property
    def core_share(self) -> float:
        return min(1, self.function_mb / MB_PER_CORE)

    @property
    def seconds_left(self) -> float:
        return max(0, self.stop_at - time.monotonic())

    @property
    def out_of_memory(self) -> str:
        """The end of a sentence about a file, a page or an export."""
        return f"needs more memory than lambda_memory_mb ({self.function_mb}) allows."

    @property
    def out_of_time(self) -> str:
        if self.core_share == 1:
            return "takes longer than a Lambda function may run."
        return (
            f"takes too long on the {self.core_share:.2f} of a core that lambda_memory_mb ({self.function_mb}) gives."
        )
