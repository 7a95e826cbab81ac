"""The settings that the search chooses between."""

from typing import NamedTuple

KERNELS = ("rbf", "laplacian", "linear")


class Family(NamedTuple):
    """A metric and a kernel. The candidates of one family differ mainly in gamma and C."""

    metric: str
    kernel: str


class Candidate(NamedTuple):
    """One choice of all the settings that are tuned."""

    metric: str
    kernel: str
    gamma: float | None  # In the metric's units. None for the linear kernel.
    C: float
    node_kernels: bool = False
    n_landmarks: int | None = None

    @property
    def family(self) -> Family:
        return Family(self.metric, self.kernel)
