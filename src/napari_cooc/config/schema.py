"""Every setting, declared once. Widgets, command-line help, settings files and the reference page derive from this."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import field_serializer, field_validator, model_validator

from napari_cooc.config.fields import FeatureSection, ModelKind, Section, SectionGroup, declare_setting
from napari_cooc.config.presets import COSEGMENT_PRESETS, DISCOVERY_PRESETS, PAPER_SEGMENTERS
from napari_cooc.config.segmenters import FUNCTION_PLACEHOLDER, PATCH_SEGMENTER_PARAMETERS, parse_segmenter

MAX_PATCH_COUNT = 6400

PATCHES, SIFT, HARRIS, INTENSITY = {ModelKind.PATCHES}, {ModelKind.SIFT}, {ModelKind.HARRIS}, {ModelKind.INTENSITY}
PROPOSALS, BACKGROUND, LABELS = {ModelKind.PROPOSALS}, {ModelKind.BACKGROUND}, {ModelKind.LABELS}
CELLS = PROPOSALS | INTENSITY | LABELS
FEATURES = PATCHES | SIFT | HARRIS

_OBJECT_SIZE_HELP = "An object's typical width, in the input's pixels. 0 measures it."

Contrast = Literal["auto", "bright", "dark", "off"]
_CONTRAST = declare_setting(
    "off", "Segment bright or dark objects on a flat background by a threshold alone. auto decides from the data."
)


class RunSettings(Section):
    scene: Literal["auto", "large", "repeated", "arena", "labels"] = declare_setting(
        "auto",
        "The kind of input: a few large objects, many small ones such as cells, animals under a fixed camera, "
        "or label images to track. auto decides from the data.",
    )
    seed: int = declare_setting(0, "Seed of every random choice.", (0, 2**31 - 1))


class PatchGraphSettings(Section):
    alpha: float = declare_setting(
        1.0, "Weight of the undirected edges against the directed ones.", (0.01, 1000), PATCHES | HARRIS
    )
    restart: float = declare_setting(
        0.6, "Weight of a patch's own score. 1 ignores directed edges.", (0.05, 1), PATCHES
    )
    subregions: float = declare_setting(0.3, "How strongly regions of one colour hold together.", (0, 100), PATCHES)


class GraphCutSettings(Section):
    threshold: float = declare_setting(
        0.5,
        "Likelihood above which a pixel favours the object. Less gives larger masks.",
        (0, 1),
        PATCHES | PROPOSALS | INTENSITY | BACKGROUND,
    )
    cuts: int = declare_setting(
        1, "Graph cuts that snap the outline to edges, each with colours from the last.", (0, 10), PATCHES | INTENSITY
    )
    color: float = declare_setting(0.3, "Weight of the global colour model in a cut.", (0, 10), PATCHES)
    local_color: float = declare_setting(1.0, "Weight of the local colour model in a cut.", (0, 10), PATCHES)
    smoothness: float = declare_setting(1.5, "Weight of the outline's length in a cut.", (0, 100), PATCHES)
    min_size: float = declare_setting(0.0, "Leave out instances narrower than this, in pixels.", (0, 10_000))
    max_size: float = declare_setting(0.0, "Leave out instances wider than this. 0 is no limit.", (0, 10_000))
    exclude_border: bool = declare_setting(False, "Leave out instances that touch the border.")

    @property
    def filters_instances(self) -> bool:
        return bool(self.min_size or self.max_size or self.exclude_border)


class FrameSettings(Section):
    size: int = declare_setting(400, "Longer side, in pixels, at which frames are analysed.", (32, 2048), SIFT)


class TokenSettings(FeatureSection):
    features: Literal["learned", "handmade", "sift"] = declare_setting(
        "sift",
        "What becomes tokens: DINOv2 patches, edges and colours of patches, or SIFT and superpixel colours.",
        applies_to=FEATURES | PROPOSALS,
    )
    contrast: Contrast = _CONTRAST
    object_size: float = declare_setting(0.0, _OBJECT_SIZE_HELP, (0, 10_000), PROPOSALS | INTENSITY)
    patches: int = declare_setting(1024, "Approximate number of patches in a frame.", (16, 2048), PATCHES)
    key_gap: int = declare_setting(6, "Maximum number of frames from one key frame to the next.", (1, 30), PATCHES)
    patch_words: int = declare_setting(0, "Number of words. 0 takes as many as the frames need.", (0, 1000), PATCHES)
    sift_words: int = declare_setting(1600, "Number of words for SIFT keypoints. 0 leaves SIFT out.", (0, 4000), SIFT)
    color_words: int = declare_setting(100, "Number of words for colour patches.", (2, 1000), SIFT)
    track: bool = declare_setting(True, "Bind the SIFT words that one tracked point takes on.", applies_to=SIFT)
    persistence: float = declare_setting(0.5, "Minimum fraction of the frames that show a SIFT word.", (0, 1), SIFT)
    repetition: float = declare_setting(
        0.05, "Maximum fraction of its frames that show a SIFT word more than once.", (0, 1), SIFT
    )


class ContextSettings(Section):
    segmenters: tuple[str | Callable[..., Any], ...] = declare_setting(
        PAPER_SEGMENTERS,
        "The segmentations of a frame. Words that keep sharing a region belong together.",
        applies_to=FEATURES,
    )

    @field_validator("segmenters")
    @classmethod
    def _check_segmenters(cls, segmenters: tuple[Any, ...]) -> tuple[Any, ...]:
        if not [parse_segmenter(spec) for spec in segmenters]:
            raise ValueError("give at least one segmenter")
        return segmenters

    @field_serializer("segmenters", when_used="json")
    def _serialize_segmenters(self, segmenters: tuple[Any, ...]) -> list[str]:
        return [spec if isinstance(spec, str) else FUNCTION_PLACEHOLDER for spec in segmenters]


class AffinitySettings(Section):
    context: Literal["segments", "proximity"] = declare_setting(
        "segments", "Whether words co-occur by sharing a segment, or by proximity (the paper's control).", None, SIFT
    )
    weights: tuple[float, ...] = declare_setting((), "The weight of each segmenter. Empty means equal.", None, FEATURES)
    distance: float = declare_setting(50.0, "The distance for proximity, in working pixels.", (1, 2048), SIFT)


class ClusterSettings(Section):
    alpha: float = declare_setting(0.55, "Affinity above which two words are connected.", (0, 1), SIFT)
    beta: float = declare_setting(0.78, "Fraction of a cluster that a new word must be connected to.", (0, 1), SIFT)
    runs: int = declare_setting(1000, "Number of runs of FindClusters.", (1, 100_000), SIFT)
    objects: int = declare_setting(8, "Maximum number of objects to report.", (1, 100), FEATURES)
    exact: bool = declare_setting(False, "Report that many objects, even doubtful ones.", applies_to=PATCHES)


class DetectionSettings(Section):
    radius: float = declare_setting(
        50.0, "Radius, in working pixels, within which an object's words are counted.", (1, 1024), SIFT
    )
    threshold: float = declare_setting(0.3, "Minimum score that puts a region in an object's mask.", (0, 1), SIFT)


class TrackingSettings(Section):
    max_distance: float = declare_setting(
        0.0,
        "How far an object can move from one frame to the next, in pixels. 0 measures it.",
        (0, 10_000),
        CELLS | BACKGROUND,
    )
    max_gap: int = declare_setting(3, "Number of frames in which an object may be missed.", (0, 30), CELLS | BACKGROUND)
    divisions: bool = declare_setting(True, "Whether objects can divide.", applies_to=CELLS)
    correct: bool = declare_setting(
        True,
        "Split, join, fill in and drop masks so that they agree with the tracks.",
        applies_to=PROPOSALS | INTENSITY,
    )
    animals: int = declare_setting(0, "Number of animals in an arena. 0 estimates it.", (0, 500), BACKGROUND)


class PartSettings(FeatureSection):
    features: Literal["learned", "handmade", "harris"] = declare_setting(
        "harris",
        "What describes an image: DINOv2 patches, edges and colours of patches, or windows at corners.",
        applies_to=FEATURES | PROPOSALS,
    )
    contrast: Contrast = _CONTRAST
    object_size: float = declare_setting(0.0, _OBJECT_SIZE_HELP, (0, 10_000), PATCHES | PROPOSALS | INTENSITY)
    patches: int = declare_setting(
        1024, "Approximate number of patches in an image. Small objects raise it.", (16, MAX_PATCH_COUNT), PATCHES
    )
    size: int = declare_setting(320, "Longer side, in pixels, at which images are analysed.", (56, 1024), HARRIS)
    corners: int = declare_setting(200, "Maximum number of corners in an image.", (2, 1000), HARRIS)


class CodebookSettings(Section):
    pictures: int = declare_setting(60, "Number of random images that the class is learned from.", (2, 200), FEATURES)
    words: int = declare_setting(30, "Number of words in the codebook.", (2, 1000), FEATURES)
    correlation: float = declare_setting(0.7, "Minimum mean grey correlation within a word's cluster.", (0, 1), HARRIS)
    refine: bool = declare_setting(
        True, "Choose the words with a second hybrid graph, not by size alone.", applies_to=HARRIS
    )
    decay: float = declare_setting(0.2, "λ, how fast dependence in that graph falls as parts differ.", (0, 10), HARRIS)
    match: float = declare_setting(0.6, "Minimum grey correlation at which a part matches a word.", (0, 1), HARRIS)


class GraphSettings(PatchGraphSettings):
    superpixels: int = declare_setting(200, "Approximate number of superpixels in an image.", (10, 1000), HARRIS)
    distortion: float = declare_setting(
        0.4, "ε, the error allowed in coding. More gives larger subregions.", (0.01, 10), HARRIS
    )
    kappa1: float = declare_setting(
        0.04, "κ₁, how fast association falls with distance within one kind of vertex.", (0, 10), HARRIS
    )
    kappa2: float = declare_setting(0.2, "κ₂, the same between a part and a superpixel.", (0, 10), HARRIS)


class MaskSettings(GraphCutSettings):
    instances: Literal["auto"] | bool = declare_setting(
        "auto", "Number each object, and split round ones that touch. auto does so in repeated scenes."
    )
    tolerance: float = declare_setting(0.03, "Neighbouring regions merge if they differ by less.", (0, 1), HARRIS)


class MethodSettings(SectionGroup):
    """What the settings of both methods share."""

    method: ClassVar[str]
    feature_section_name: ClassVar[str]

    @property
    def feature_section(self) -> TokenSettings | PartSettings:
        return getattr(self, self.feature_section_name)

    @property
    def feature_kind(self) -> ModelKind:
        """The kind of model for a large scene."""
        features = self.feature_section.features
        return ModelKind.SIFT if features == "sift" else ModelKind.HARRIS if features == "harris" else ModelKind.PATCHES

    @property
    def requested_scene(self) -> str:
        """`run.scene`, or where that is "auto", the scene that the contrast setting implies."""
        scene: str = self.run.scene  # type: ignore[attr-defined]
        scene_by_contrast = {"auto": "auto", "off": "large", "bright": "repeated", "dark": "repeated"}
        return scene_by_contrast[self.feature_section.contrast] if scene == "auto" else scene

    @property
    def possible_model_kinds(self) -> set[ModelKind]:
        repeated = INTENSITY | PROPOSALS if self.feature_section.contrast == "auto" else INTENSITY
        kinds_by_scene = {"large": {self.feature_kind}, "repeated": repeated, "arena": BACKGROUND, "labels": LABELS}
        return kinds_by_scene.get(self.requested_scene) or set().union(*kinds_by_scene.values())

    @model_validator(mode="after")
    def _check_scene(self) -> Self:
        scene, contrast = self.requested_scene, self.feature_section.contrast
        if contrast != "auto" and scene in ("large", "repeated") and (contrast == "off") != (scene == "large"):
            key = f"{self.feature_section_name}.contrast"
            raise ValueError(f"run.scene={scene} contradicts {key}={contrast}: set {key}=auto")
        return self

    @model_validator(mode="after")
    def _check_filters(self) -> Self:
        masks: GraphCutSettings = self.masks  # type: ignore[attr-defined]
        if 0 < masks.max_size < masks.min_size:
            raise ValueError(
                f"masks.max_size {masks.max_size:g} is below min_size {masks.min_size:g}: raise it, or set it to 0"
            )
        if masks.filters_instances and isinstance(masks, MaskSettings) and masks.instances is False:
            raise ValueError("masks.min_size, max_size and exclude_border need instances: set masks.instances=auto")
        return self


class DiscoverySettings(MethodSettings):
    method: ClassVar = "discover"
    feature_section_name: ClassVar = "tokens"
    presets: ClassVar = DISCOVERY_PRESETS

    frames: FrameSettings = FrameSettings()
    tokens: TokenSettings = TokenSettings()
    contexts: ContextSettings = ContextSettings()
    affinity: AffinitySettings = AffinitySettings()
    clusters: ClusterSettings = ClusterSettings()
    detection: DetectionSettings = DetectionSettings()
    graph: PatchGraphSettings = PatchGraphSettings()
    masks: GraphCutSettings = GraphCutSettings()
    tracking: TrackingSettings = TrackingSettings()
    run: RunSettings = RunSettings()

    @model_validator(mode="after")
    def _check_segmenters(self) -> Self:
        patch_segmenters = {parse_segmenter(spec)[0] for spec in self.contexts.segmenters} & {
            *PATCH_SEGMENTER_PARAMETERS
        }
        if self.tokens.features == "sift" and patch_segmenters:
            raise ValueError(f"The segmenter {min(patch_segmenters)} needs patches: use the default or classic preset")
        weights, count = self.affinity.weights, len(self.contexts.segmenters)
        if weights and (len(weights) != count or min(weights) < 0 or sum(weights) == 0):
            raise ValueError(f"affinity.weights needs {count} numbers of 0 or more, one for each segmenter, not all 0")
        return self


class CosegmentSettings(MethodSettings):
    method: ClassVar = "cosegment"
    feature_section_name: ClassVar = "parts"
    presets: ClassVar = COSEGMENT_PRESETS

    parts: PartSettings = PartSettings()
    codebook: CodebookSettings = CodebookSettings()
    graph: GraphSettings = GraphSettings()
    masks: MaskSettings = MaskSettings()
    run: RunSettings = RunSettings()


type Settings = DiscoverySettings | CosegmentSettings

SETTINGS_BY_METHOD: dict[str, type[Settings]] = {"discover": DiscoverySettings, "cosegment": CosegmentSettings}
