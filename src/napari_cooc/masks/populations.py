"""Describing the instances of a repeated scene, and giving each the class of its population."""

from dataclasses import dataclass, replace

import numpy as np

from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.features.instance_features import embed_instances
from napari_cooc.features.quantization import find_nearest_words


@dataclass(frozen=True)
class PopulationRefiner:
    words: np.ndarray | None = None
    """(K, D) embeddings. Without them, the classes stay."""
    class_id_by_word: tuple[int, ...] = ()
    """The instances of a word with class 0 are removed."""

    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances) -> Instances:
        instances = replace(instances, embeddings=(embeddings := embed_instances(instances, frame.rgb)))
        if self.words is None:
            return instances
        class_ids = np.array(self.class_id_by_word, np.uint8)[find_nearest_words(embeddings, self.words)]
        return replace(instances, class_ids=class_ids).select_rows(class_ids > 0)
