"""How training says what it is doing. The default says nothing."""

import contextlib
from collections.abc import Iterator

from svmtree._solvers.learner import Report, ignore_progress


class Progress:
    @contextlib.contextmanager
    def phase(self, name: str, share: float) -> Iterator[Report]:
        """A part of the fit that takes about `share` of it. Any thread may report on it."""
        yield ignore_progress

    def part(self, share: float) -> "Progress":
        """The progress of a fit that is only `share` of the whole."""
        return self


SILENT = Progress()
