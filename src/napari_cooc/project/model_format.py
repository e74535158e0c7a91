"""The stored form of a model. Every key is written out, so that renaming a field cannot change the format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_cooc.config.fields import ModelKind
from napari_cooc.config.loading import load_settings
from napari_cooc.config.schema import SETTINGS_BY_METHOD, Settings
from napari_cooc.core.objects import Object
from napari_cooc.hybrid_graph.proposal_graph import Population
from napari_cooc.masks.outliers import Exemplars
from napari_cooc.models.background import BackgroundWeights
from napari_cooc.models.common_object import CommonObjectWeights
from napari_cooc.models.discovered_objects import DiscoveredObjectWeights
from napari_cooc.models.given_labels import LabelWeights
from napari_cooc.models.intensity import IntensityWeights
from napari_cooc.models.recurrence import Hints
from napari_cooc.models.scale_search import ProposalWeights
from napari_cooc.models.self_training import ClassAppearance
from napari_cooc.models.shape_prior import ShapePriorWeights
from napari_cooc.models.student import StudentWeights
from napari_cooc.models.volume import VolumeWeights
from napari_cooc.models.word_coverage import WordCoverageWeights
from napari_cooc.project.model_state import ChannelSelection, ModelState, Selection, Weights, compute_vocabulary_id
from napari_cooc.word_cooccurrence.patch_vocabulary import PatchVocabulary
from napari_cooc.word_cooccurrence.sift_vocabulary import SiftVocabulary

type Arrays = Mapping[str, Any]


def encode_model(model: ModelState) -> tuple[dict[str, Any], Arrays]:
    """Return the "model" entry of result.json, and the arrays of model.npz."""
    selection, channels = model.selection, model.channel_selection
    description = {
        "settings": model.requested_settings.flatten(),
        "selection": {
            "scene": selection.scene,
            "reason": selection.reason,
            "polarity": selection.polarity,
            "patch_count": selection.patch_count,
            "model_choice": selection.model_choice,
        },
        "channels": channels and {"indices": channels.channels, "count": channels.channel_count},
        "objects": [{"id": o.id, "words": o.words, "score": o.score, "name": o.name} for o in model.objects],
    }
    optional_arrays = {"affinity": model.affinity, "instance_words": model.instance_words}
    arrays = {key: array for key, array in optional_arrays.items() if array is not None}
    return description, {**_encode_weights(model.weights), **arrays}


def decode_model(method: str, description: Mapping[str, Any], arrays: Arrays) -> ModelState:
    settings = load_settings(SETTINGS_BY_METHOD[method], "paper", description["settings"])
    stored, channels = description["selection"], description["channels"]
    selection = Selection(
        stored["scene"], stored["reason"], stored["polarity"], stored["patch_count"], stored["model_choice"]
    )
    weights = _decode_weights(settings, selection, arrays, len(description["objects"]))
    instance_words = arrays.get("instance_words")
    vocabulary_id = compute_vocabulary_id(getattr(weights, "vocabulary", instance_words))
    objects = [Object(o["id"], tuple(o["words"]), o["score"], o["name"], vocabulary_id) for o in description["objects"]]
    channel_selection = channels and ChannelSelection(tuple(channels["indices"]), channels["count"])
    return ModelState(
        settings, selection, weights, tuple(objects), arrays.get("affinity"), channel_selection, instance_words
    )


def _encode_weights(weights: Weights) -> Arrays:
    match weights:
        case IntensityWeights(pixel_weights):
            return {} if pixel_weights is None else {"weights": pixel_weights}
        case StudentWeights(object_width, tone_curve, channel_count, layers):
            stored_layers = {f"layer_{index}": layer for index, layer in enumerate(layers)}
            return {"width": object_width, "tone_curve": tone_curve, "channels": channel_count, **stored_layers}
        case BackgroundWeights(sign=sign, threshold=threshold, animal_area=animal_area):
            return {"sign": sign, "threshold": threshold, "animal_area": animal_area}
        case LabelWeights(is_binary):
            return {"is_binary": is_binary}
        case VolumeWeights(polarity, object_width):
            return {"width": object_width, "is_bright_volume": polarity == "bright"}
        case ProposalWeights(population, hints, expected_sign):
            stored = {"exemplars": population.descriptors, "votes": population.votes} if population else {}
            if population and population.minorities is not None:
                stored["minorities"] = population.minorities
            stored |= {"hints": hints.descriptors, "hint_signs": hints.signs} if hints else {}
            return {"contrast_sign": expected_sign} | stored
        case ShapePriorWeights(words, means, sigmas, min_correlation):
            return {"words": words, "mean": means, "sigma": sigmas, "match": min_correlation}
        case CommonObjectWeights(words, appearance, object_width, scribble_words):
            stroke_words = np.zeros(0) if scribble_words is None else scribble_words
            return {
                "words": words,
                "width": object_width,
                "stroke_words": stroke_words,
                **_encode_class(appearance, ""),
            }
        case WordCoverageWeights(vocabulary, cluster_sizes):
            return {
                "sift_centres": vocabulary.sift_centers,
                "color_centres": vocabulary.color_centers,
                "word_of_centre": vocabulary.word_by_center,
                "cluster_sizes": cluster_sizes,
            }
        case DiscoveredObjectWeights(vocabulary, classes, word_counts):
            arrays = {"weights": vocabulary.descriptor_weights, "words": vocabulary.words, "frequency": word_counts}
            for index, appearance in enumerate(classes):
                arrays |= _encode_class(appearance, f"_{index}")
            return arrays


def _decode_weights(settings: Settings, selection: Selection, arrays: Arrays, class_count: int) -> Weights:
    if selection.scene == "arena":
        return BackgroundWeights(int(arrays["sign"]), float(arrays["threshold"]), float(arrays["animal_area"]))
    if selection.scene == "labels":
        return LabelWeights(bool(arrays["is_binary"]))
    if "is_bright_volume" in arrays:
        return VolumeWeights("bright" if arrays["is_bright_volume"] else "dark", float(arrays["width"]))
    if "tone_curve" in arrays:
        layers = tuple(arrays[f"layer_{index}"] for index in range(sum(key.startswith("layer_") for key in arrays)))
        return StudentWeights(float(arrays["width"]), arrays["tone_curve"], int(arrays["channels"]), layers)
    if selection.scene == "repeated" and not selection.polarity:
        population = (
            Population(arrays["exemplars"], arrays["votes"], arrays.get("minorities")) if "votes" in arrays else None
        )
        hints = Hints(arrays["hints"], arrays["hint_signs"]) if "hints" in arrays else None
        return ProposalWeights(population, hints, int(arrays["contrast_sign"]))
    if selection.scene == "repeated":
        return IntensityWeights(arrays["weights"] if "weights" in arrays and len(arrays["weights"]) else None)
    if settings.feature_kind is ModelKind.HARRIS:
        return ShapePriorWeights(arrays["words"], arrays["mean"], arrays["sigma"], float(arrays["match"]))
    if settings.feature_kind is ModelKind.SIFT:
        sift_vocabulary = SiftVocabulary(arrays["sift_centres"], arrays["color_centres"], arrays["word_of_centre"])
        return WordCoverageWeights(sift_vocabulary, arrays["cluster_sizes"])
    if settings.method == "cosegment":
        scribble_words = arrays["stroke_words"] if len(arrays["stroke_words"]) else None
        return CommonObjectWeights(arrays["words"], _decode_class(arrays, ""), float(arrays["width"]), scribble_words)
    classes = tuple(_decode_class(arrays, f"_{index}") for index in range(class_count))
    return DiscoveredObjectWeights(PatchVocabulary(arrays["weights"], arrays["words"]), classes, arrays["frequency"])


def _encode_class(appearance: ClassAppearance, suffix: str) -> Arrays:
    return {
        f"word_evidence{suffix}": appearance.word_scores,
        f"discriminant{suffix}": appearance.discriminant,
        f"exemplars{suffix}": appearance.exemplars.embeddings,
        f"least_likeness{suffix}": appearance.exemplars.min_similarity,
    }


def _decode_class(arrays: Arrays, suffix: str) -> ClassAppearance:
    exemplars = Exemplars(arrays[f"exemplars{suffix}"], float(arrays[f"least_likeness{suffix}"]))
    return ClassAppearance(arrays[f"word_evidence{suffix}"], arrays[f"discriminant{suffix}"], exemplars)
