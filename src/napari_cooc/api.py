"""The top-level functions, and the model of their results."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self, Unpack

from napari_cooc.config.loading import load_settings
from napari_cooc.config.schema import CosegmentSettings, DiscoverySettings
from napari_cooc.core.objects import Object
from napari_cooc.core.protocols import ForegroundModel, Linker, MaskRefiner
from napari_cooc.pipeline.components import Extensions
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.options import Options, RunOptions, open_executor, open_stack
from napari_cooc.pipeline.patch_discovery import extend_model
from napari_cooc.pipeline.run import apply_model, run_pipeline
from napari_cooc.project.manifest import MANIFEST_NAME
from napari_cooc.project.model_state import ModelState
from napari_cooc.project.paint import Paint
from napari_cooc.project.project import Project
from napari_cooc.project.results import Cosegmentation, Discovery
from napari_cooc.project.storage import load_project


def discover(source: Any, *, objects: Sequence[Object] | None = None, **options: Unpack[Options]) -> Discovery[Model]:
    """Find the objects that recur in a video, a time-lapse or a directory of frames.

    Parameters
    ----------
    source
        Anything that `read` opens.
    objects : sequence of Object, optional
        Those of an earlier run on the same input and settings, as you edited them, in place of clustering again.
    **options
        `preset`, `settings`, `axes`, `channels`, `workers`, `scheduler`, `device`, `cache`, `progress` and `cancel`.
    """
    with open_executor(options) as executor:
        settings = load_settings(DiscoverySettings, options.get("preset"), options.get("settings"))
        return make_result(run_pipeline(executor, open_stack(executor, source, options), settings, objects=objects))


def cosegment(source: Any, *, hints: Paint | None = None, **options: Unpack[Options]) -> Cosegmentation[Model]:
    """Segment the kind of object that a set of images has in common.

    Parameters
    ----------
    source
        Anything that `read` opens.
    hints : Paint, optional
        Scribbles on some images, labelled 1 for "this" and 2 for "not this". All images learn from them.
    **options
        `preset`, `settings`, `axes`, `channels`, `workers`, `scheduler`, `device`, `cache`, `progress` and `cancel`.
    """
    with open_executor(options) as executor:
        settings = load_settings(CosegmentSettings, options.get("preset"), options.get("settings"))
        return make_result(run_pipeline(executor, open_stack(executor, source, options), settings, hints=hints))


def track(source: Any, **options: Unpack[Options]) -> Discovery[Model]:
    """Link the instances of masks from any tool through time, and find their divisions. The masks are not changed.

    Parameters
    ----------
    source
        Anything that `read` opens, or a Labels layer. 0 is the background, and labels may differ between frames.
    **options
        Those of `discover`.
    """
    settings = load_settings(DiscoverySettings, options.get("preset"), options.get("settings"), {"run.scene": "labels"})
    options["settings"] = settings
    return discover(source, **options)


def load(folder: str | Path) -> Discovery[Model] | Cosegmentation[Model]:
    """Open what `result.save` or the command line wrote. Frames are read when asked for, and no code is run."""
    path = Path(folder).expanduser()
    return make_result(load_project(path.parent if path.name == MANIFEST_NAME and path.is_file() else path))


class Model(ModelState):
    """What a run has learned: `result.model`."""

    def __repr__(self) -> str:
        return f"<{self.settings.method} model of {len(self.objects)} classes. {self.selection}>"

    def apply(
        self,
        source: Any,
        *,
        foreground_model: ForegroundModel[Any] | None = None,
        refiners: Sequence[MaskRefiner] = (),
        linker: Linker | None = None,
        **options: Unpack[RunOptions],
    ) -> Discovery[Model] | Cosegmentation[Model]:
        """Find these objects in other frames, in the channels that the model was fitted on unless `channels` is given.

        `foreground_model` and `linker` replace the model's own, and `refiners` follow its own.
        """
        with open_executor(options, RunOptions) as executor:
            frames = FrameSource(open_stack(executor, source, options, self.channel_selection))
            return make_result(apply_model(executor, frames, self, Extensions(foreground_model, refiners, linker)))

    def extended(self, source: Any, **options: Unpack[RunOptions]) -> Self:
        """Return this discovery model with more frames added. Its objects stay, and any new ones follow them."""
        with open_executor(options, RunOptions) as executor:
            return extend_model(executor, open_stack(executor, source, options, self.channel_selection), self)


def make_result(project: Project) -> Any:
    """Return `project` as a `Discovery` or a `Cosegmentation`, with a `Model`."""
    result_type = Discovery if isinstance(project.model.settings, DiscoverySettings) else Cosegmentation
    return result_type(**_get_field_values(replace(project, model=Model(**_get_field_values(project.model)))))


def _get_field_values(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
