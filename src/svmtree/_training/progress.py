"""How training says what it is doing. The default says nothing."""

import contextlib
from collections.abc import Iterator

from svmtree._solvers.learner import Report, ignore_progress


class Progress:
    """Receives reports of a fit's progress. This base class ignores them."""

    @contextlib.contextmanager
    def phase(self, name: str, share: float) -> Iterator[Report]:
        """Enter a phase that takes about `share` of the fit. Any thread may report on it."""
        yield ignore_progress

    def part(self, share: float) -> "Progress":
        """Return the progress of a fit that is only `share` of the whole."""
        return self


SILENT = Progress()
