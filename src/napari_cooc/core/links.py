"""What a linker returns. Rows are those of the `regions` of all its frames, in order."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Insertions:
    """A row for each instance that a track implies, in a 2D frame whose masks miss it or join it to another."""

    frame_indices: np.ndarray
    track_ids: np.ndarray
    points: np.ndarray
    """(N, 2) expected centroids, in pixels."""
    host_rows: np.ndarray
    """The instance that it is part of, or -1 if that is unknown."""
    template_rows: np.ndarray
    """An instance of the same track in another frame."""


@dataclass(frozen=True)
class Links:
    track_ids: np.ndarray
    """The track of each row from 1, or 0 to drop it. The instances of one track in one frame are joined."""
    scores: np.ndarray | None = None
    """From 0 to 1: how sure the link is that leads to each row."""
    divisions: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """(K, 2): a parent track, and a child that starts after it ends."""
    insertions: Insertions | None = None
