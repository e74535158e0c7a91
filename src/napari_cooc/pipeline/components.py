"""Which components each kind of fitted model runs with. This is the only place that tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from napari_cooc.config.fields import ModelKind
from napari_cooc.config.schema import CosegmentSettings, DiscoverySettings, Settings
from napari_cooc.config.segmenters import FUNCTION_PLACEHOLDER
from napari_cooc.core.protocols import (
    FeatureExtractor,
    ForegroundModel,
    InstanceExtractor,
    Linker,
    MaskRefiner,
    PlaneLinker,
)
from napari_cooc.errors import CoocError
from napari_cooc.features.keypoints import HarrisFeatureExtractor, SiftFeatureExtractor
from napari_cooc.features.patches import PatchFeatureExtractor
from napari_cooc.io.layout import Layout
from napari_cooc.masks.animals import AnimalExtractor
from napari_cooc.masks.components import ClassMaskRefiner, ComponentRefiner
from napari_cooc.masks.extractors import GraphCutExtractor, RegionGrowingExtractor, ThresholdExtractor
from napari_cooc.masks.instance_maps import InstanceMapExtractor
from napari_cooc.masks.outliers import OutlierRefiner
from napari_cooc.masks.populations import PopulationRefiner
from napari_cooc.models.background import BackgroundModel, BackgroundWeights
from napari_cooc.models.common_object import CommonObjectModel, CommonObjectWeights
from napari_cooc.models.discovered_objects import WINDOW_MARGIN, DiscoveredObjectModel, DiscoveredObjectWeights
from napari_cooc.models.given_labels import GivenLabels, LabelWeights
from napari_cooc.models.intensity import IntensityModel, IntensityWeights
from napari_cooc.models.scale_search import ProposalExtractor, ProposalModel, ProposalWeights
from napari_cooc.models.scribbles import ScribbleRefiner
from napari_cooc.models.shape_prior import ShapePriorModel, ShapePriorWeights
from napari_cooc.models.student import StudentModel, StudentWeights
from napari_cooc.models.volume import VolumeModel, VolumeWeights
from napari_cooc.models.word_coverage import WordCoverageExtractor, WordCoverageModel, WordCoverageWeights
from napari_cooc.networks.device import select_torch_device
from napari_cooc.networks.dinov2 import Dinov2
from napari_cooc.networks.sam import Sam
from napari_cooc.pipeline.mosaic import compute_tile_margin
from napari_cooc.project.model_state import ModelState
from napari_cooc.segmenters.prompted_proposals import PromptedProposer
from napari_cooc.segmenters.threshold_proposals import ThresholdProposer
from napari_cooc.tracking.arena_linker import ArenaLinker
from napari_cooc.tracking.depth_linker import DepthLinker, LabelLinker
from napari_cooc.tracking.fragment_linker import FragmentLinker
from napari_cooc.tracking.fragments import FragmentRefiner
from napari_cooc.tracking.lineage_linker import LineageLinker


class Numbering(Enum):
    """What the values in the masks are."""

    FOREGROUND = auto()
    """255."""
    CLASS = auto()
    """The object's id."""
    LABEL = auto()
    """A number within each frame."""
    TRACK = auto()
    """A number within the run, which holds through depth, and through time if there is a linker."""


@dataclass(frozen=True)
class Components:
    feature_extractor: FeatureExtractor[Any] | None
    model: ForegroundModel[Any] | VolumeModel
    instance_extractor: InstanceExtractor
    refiners: tuple[MaskRefiner, ...] = ()
    linker: Linker | None = None
    numbering: Numbering = Numbering.CLASS
    max_map_side: int = 1024
    """Of the probability maps that the result keeps."""
    separates_instances: bool = False
    """Whether the extractor labels each object, rather than each class."""
    depth_linker: PlaneLinker = DepthLinker()  # noqa: RUF009 - it is frozen
    population_count: int = 0
    """In a repeated scene, the number of classes that the model's one map is divided among."""
    tile_margin: int = 0
    """If the model can segment a large frame in tiles, their overlap in pixels."""


@dataclass(frozen=True)
class Extensions:
    """A user's components, which take the place of the model's own or follow its refiners."""

    foreground_model: ForegroundModel[Any] | None = None
    refiners: Sequence[MaskRefiner] = ()
    linker: Linker | None = None


def assemble_components(
    model: ModelState, layout: Layout, is_flow_sequence: bool, device: str, extensions: Extensions
) -> Components:
    """`is_flow_sequence` says whether optical flow was estimated, and relates most frames."""
    settings, is_repeated = model.settings, model.selection.scene != "large"
    if custom_model := extensions.foreground_model:
        feature_extractor: Any = custom_model if hasattr(custom_model, "extract_features") else None
        components = Components(feature_extractor, custom_model, GraphCutExtractor(settings.masks))
    else:
        components = _assemble_model_components(model, device)

    is_volume, linker, refiners = layout.depth_axis is not None, extensions.linker, list(components.refiners)
    if isinstance(settings, CosegmentSettings):
        refiners.append(ScribbleRefiner(components.separates_instances))
        numbering = (
            (Numbering.TRACK if is_volume else Numbering.LABEL) if settings.masks.instances else Numbering.FOREGROUND
        )
    else:
        if is_repeated or (is_volume and settings.feature_kind is ModelKind.PATCHES):
            linker = linker or _make_linker(model)
        elif is_flow_sequence:
            linker = linker or FragmentLinker()
        numbering = Numbering.CLASS
    numbering = Numbering.TRACK if linker else numbering

    population_refiner = _make_population_refiner(model)
    needs_instances = numbering in (Numbering.LABEL, Numbering.TRACK) or 0 in population_refiner.class_id_by_word
    if needs_instances and not components.separates_instances:
        refiners.append(ComponentRefiner(splits_touching=is_repeated))
    if needs_instances and model.selection.scene in ("repeated", "arena") and not extensions.foreground_model:
        refiners.append(population_refiner)
        components = replace(components, population_count=len(model.objects))
    if numbering is Numbering.FOREGROUND and (needs_instances or components.separates_instances):
        refiners.append(ClassMaskRefiner())
    refiners += extensions.refiners
    if isinstance(linker, FragmentLinker):
        refiners.append(FragmentRefiner())
    return replace(components, refiners=tuple(refiners), linker=linker, numbering=numbering)


def _make_linker(model: ModelState) -> Linker:
    assert isinstance(model.settings, DiscoverySettings)
    tracking, scene = model.settings.tracking, model.selection.scene
    if scene == "arena":
        return ArenaLinker(tracking.animals, tracking.max_distance, tracking.max_gap)
    finds_divisions, corrects_masks = tracking.divisions and scene != "large", tracking.correct and scene != "labels"
    return LineageLinker(tracking.max_distance, tracking.max_gap, finds_divisions, corrects_masks)


def _make_population_refiner(model: ModelState) -> PopulationRefiner:
    if model.instance_words is None:
        return PopulationRefiner()
    class_ids = {word: item.id for item in reversed(model.objects) for word in item.words}
    return PopulationRefiner(model.instance_words, tuple(class_ids.get(w, 0) for w in range(len(model.instance_words))))


def make_feature_extractor(settings: Settings, device: str) -> FeatureExtractor[Any]:
    """Return the feature extractor of a large scene."""
    section = settings.feature_section
    match settings:
        case DiscoverySettings() if settings.feature_kind is ModelKind.SIFT:
            return SiftFeatureExtractor(settings.frames.size, settings.tokens.sift_words > 0)
        case CosegmentSettings() if settings.feature_kind is ModelKind.HARRIS:
            return HarrisFeatureExtractor(settings.parts.size, settings.parts.corners)
    features: Any = section.features
    if features == FUNCTION_PLACEHOLDER:
        raise CoocError("This model's features were a Python function, which a saved result does not keep: run again.")
    source = Dinov2.for_device(device) if features == "learned" else features if callable(features) else None
    return PatchFeatureExtractor(source, section.patches, includes_context=isinstance(settings, DiscoverySettings))


def make_proposal_extractor(settings: Settings, device: str) -> ProposalExtractor:
    section = settings.feature_section
    proposer = PromptedProposer(Sam.for_device(device)) if section.features == "learned" else ThresholdProposer()
    return ProposalExtractor(proposer, section.object_size)


def _assemble_model_components(model: ModelState, device: str) -> Components:
    settings, weights = model.settings, model.weights
    if isinstance(weights, IntensityWeights):
        assert model.selection.polarity is not None
        width = settings.feature_section.object_size
        intensity_model = IntensityModel(model.selection.polarity, width, weights.pixel_weights)
        return Components(
            None, intensity_model, ThresholdExtractor(settings.masks), tile_margin=compute_tile_margin(width)
        )

    if isinstance(weights, BackgroundWeights):
        animal_extractor = AnimalExtractor(settings.masks.threshold, weights.animal_area)
        return Components(None, BackgroundModel(weights), animal_extractor, max_map_side=160, separates_instances=True)
    if isinstance(weights, LabelWeights):
        given_labels = GivenLabels(weights.is_binary)
        depth_linker = DepthLinker() if weights.is_binary else LabelLinker()
        return Components(None, given_labels, given_labels, separates_instances=True, depth_linker=depth_linker)

    if isinstance(weights, StudentWeights):
        student = StudentModel(weights, select_torch_device(device) if weights.is_network else "cpu")
        map_extractor, margin = (
            InstanceMapExtractor(settings.masks.threshold),
            compute_tile_margin(weights.object_width),
        )
        return Components(None, student, map_extractor, separates_instances=True, tile_margin=margin)
    if isinstance(weights, VolumeWeights):
        volume_model, plane_extractor = VolumeModel(weights), InstanceMapExtractor(settings.masks.threshold)
        return Components(
            volume_model, volume_model, plane_extractor, separates_instances=True, depth_linker=LabelLinker()
        )
    if isinstance(weights, ProposalWeights):
        extractor = make_proposal_extractor(settings, device)
        proposal_model = ProposalModel(extractor.proposer, weights)
        return Components(
            extractor, proposal_model, InstanceMapExtractor(settings.masks.threshold), separates_instances=True
        )

    features = make_feature_extractor(settings, device)
    match weights, settings:
        case CommonObjectWeights(appearance=appearance) as weights, CosegmentSettings():
            refiners = (OutlierRefiner(appearance.exemplars),) if appearance.exemplars.min_similarity >= 0 else ()
            return Components(
                features, CommonObjectModel(weights, settings.graph), GraphCutExtractor(settings.masks), refiners
            )
        case ShapePriorWeights() as weights, CosegmentSettings():
            return Components(
                features, ShapePriorModel(weights, settings.graph), RegionGrowingExtractor(settings.masks.tolerance)
            )
        case DiscoveredObjectWeights(vocabulary, classes), DiscoverySettings():
            object_model = DiscoveredObjectModel(vocabulary, classes, settings.graph)
            return Components(features, object_model, GraphCutExtractor(settings.masks, WINDOW_MARGIN), max_map_side=96)
        case WordCoverageWeights(sift_vocabulary), DiscoverySettings(detection=detection):
            word_sets = [item.words for item in model.objects]
            coverage_model = WordCoverageModel(sift_vocabulary, word_sets, detection.radius)
            return Components(features, coverage_model, WordCoverageExtractor(word_sets, detection.threshold))
    raise AssertionError(weights)
