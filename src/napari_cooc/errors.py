"""The errors that users are meant to read."""


class CoocError(ValueError):
    """Bad input or settings. The message is one line that names the cause and the remedy."""


class NoWeights(CoocError):
    """A network's weights are neither on this machine nor reachable."""


class StaleObjects(CoocError):
    """The `objects` argument is from a run with another vocabulary."""


class Cancelled(Exception):
    """The run was stopped on request."""
