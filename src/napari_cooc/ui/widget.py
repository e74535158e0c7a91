"""What the two widgets share. Whatever is slow to import waits for an input, so that they open at once."""

import gc
import inspect
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import napari
from magicgui.widgets import ComboBox, Container, PushButton
from qtpy.QtWidgets import QApplication, QTabWidget, QWidget

from napari_cooc.config.schema import SETTINGS_BY_METHOD
from napari_cooc.errors import Cancelled, CoocError
from napari_cooc.ui.controls import make_row
from napari_cooc.ui.export_panel import ExportPanel
from napari_cooc.ui.jobs import Job, JobRunner
from napari_cooc.ui.plots_panel import PlotsPanel
from napari_cooc.ui.request import InputRequest, RunRequest, format_script
from napari_cooc.ui.settings_form import SettingsForm, Step
from napari_cooc.ui.source_picker import SourcePicker
from napari_cooc.ui.status_bar import StatusBar

if TYPE_CHECKING:
    from napari_cooc.ui.canvas import Canvas
    from napari_cooc.ui.draft_layer import DraftLayer
    from napari_cooc.ui.layers import ResultLayers
    from napari_cooc.ui.session import Session
    from napari_cooc.ui.view_model import ResultViewModel

PRESET_TOOLTIP = "default: the best masks, after one download.\nclassic: no download.\npaper: the published method."
METHOD_TAB, SAVE_TAB = 1, 3

_warm_up_lock = threading.Lock()


class MethodWidget(Container):
    """`result` is the latest result, which napari's console also has as `cooc_result`."""

    method: ClassVar[str]
    steps: ClassVar[tuple[Step, ...]]

    def __init__(self, viewer: napari.Viewer, method_panel: QWidget, panel_title: str) -> None:
        self.viewer = viewer = inspect.unwrap(viewer)  # napari's proxy is not safe on threads
        self.layers: ResultLayers | None = None
        self.request: RunRequest | None = None
        """What made the result, unless it was loaded or applied."""
        self._canvas: Canvas | None = None
        self._computed_states: dict[str, Any] = {}
        """By step: what `_get_state` returned when it last ran."""
        self._apply_code: list[str] = []
        self._layers_in_use: set[Any] = set()
        self.run_jobs, self.save_jobs = JobRunner(self._handle_error), JobRunner(self._handle_error)
        self.warm_up_jobs = JobRunner(lambda _: None)  # a run would meet the same error, and report it
        self.read_jobs = JobRunner(lambda error: self.source.summary.native.setText(str(error)))

        settings_type = SETTINGS_BY_METHOD[self.method]
        self.source, self.status = SourcePicker(viewer, self.method == "discover"), StatusBar()
        self.preset = ComboBox(choices=list(settings_type.presets), tooltip=PRESET_TOOLTIP)
        self.preview_button = PushButton(text="Preview", tooltip="The frame in view, from a few frames, in seconds.")
        self.run_button = PushButton(text="Run")
        self.form, self.plots, self.export_panel = SettingsForm(settings_type, self.steps), PlotsPanel(), ExportPanel()
        buttons = make_row(self.preset, self.preview_button, self.run_button)
        super().__init__(widgets=[self.source, buttons, self.status], labels=False)
        self.margins = (6, 4, 6, 4)
        self.tabs = QTabWidget()
        for tab, title in zip(
            (self.form, method_panel, self.plots, self.export_panel),
            ("Stages", panel_title, "Plots", "Save"),
            strict=True,
        ):
            self.tabs.setTabVisible(self.tabs.addTab(tab, title), tab is self.form)
        self.native.layout().addWidget(self.tabs, stretch=1)
        self.native.setMinimumWidth(320)
        self._connect_signals()
        self._describe_input()
        self._adopt_selected_result()

    def _connect_signals(self) -> None:
        self.preset.changed.connect(self.form.load_preset)
        self.preview_button.clicked.connect(self.preview_frame)
        self.run_button.clicked.connect(lambda: self.run_stages())
        self.status.cancel_button.clicked.connect(self.run_jobs.cancel_job)
        self.form.run_requested.connect(self.run_stages)
        self.form.changed.connect(self.mark_outdated_steps)
        self.source.edited.connect(self._describe_input)
        self.export_panel.save_button.clicked.connect(self._ask_and_save)
        self.export_panel.copy_button.clicked.connect(self.copy_script)
        self.export_panel.apply_button.clicked.connect(self.apply_model)
        self.native_parent_changed.connect(self._handle_parent_change)
        for event, callback in self._list_viewer_callbacks():
            event.connect(callback)
        self.native.destroyed.connect(lambda: self._handle_destruction())

    def _list_viewer_callbacks(self) -> list[tuple[Any, Callable[..., None]]]:
        return [
            (self.viewer.layers.events.removed, self._handle_layer_removal),
            (self.viewer.layers.selection.events.active, self._adopt_selected_result),
            (self.viewer.dims.events.order, self._handle_axis_order),
        ]

    @property
    def result(self) -> Any:
        return self.layers and self.layers.result

    @cached_property
    def _session(self) -> Session:
        from napari_cooc.ui.session import Session

        return Session(self._show_progress, self._show_draft)

    @cached_property
    def _draft(self) -> DraftLayer:
        from napari_cooc.ui.draft_layer import DraftLayer

        return DraftLayer()

    def get_edits(self, step: Step) -> dict[str, Any]:
        """Return the user's edits that `step` depends on, as keyword arguments of `RunRequest`."""
        raise NotImplementedError

    def update_method_panel(self, view: ResultViewModel) -> None:
        raise NotImplementedError

    def run_stages(self, step: Step | None = None, first_index: int | None = None) -> None:
        """Run every stage that is out of date, or those up to `step`."""
        step = step or self.steps[-1]
        if request := self._call_or_report(lambda: self._make_request(step)):
            states = {earlier.title: self._get_state(earlier) for earlier in self.steps[: self.steps.index(step) + 1]}
            self._start_job(
                lambda job: self._session.run_stages(job, request, step.stage, first_index),
                lambda view: self._show_run(view, request, states, step),
            )

    def preview_frame(self) -> None:
        if request := self._call_or_report(lambda: self._make_request(self.steps[-1])):
            index = self._get_frame_index() or 0
            self._start_job(
                lambda job: self._session.preview_frame(job, request, index),
                lambda _: self.status.set_status_text("A preview from a few frames. Run learns from all."),
            )

    def apply_model(self) -> None:
        if input_request := self._call_or_report(self._make_input_request):
            model, fitting_code = self.result.model, self._format_code()

            def show_result(view: ResultViewModel) -> None:
                self._show_run(view, None, {})
                apply_line = f"result = result.model.apply({input_request.format_code()})"
                self._apply_code = fitting_code and [*fitting_code, apply_line]

            self._start_job(lambda job: self._session.apply_model(job, model, input_request), show_result)

    def save_result(self, directory: str | Path, overwrite: bool = False) -> None:
        from napari_cooc.project.storage import describe_backups, save_project

        arguments = overwrite, self.export_panel.selected_formats, self.export_panel.previews.value or None
        result = self.result

        def report_save(backup_paths: list[Path]) -> None:
            self.status.set_status_text(
                f"Saved in {directory}. {describe_backups(backup_paths) if backup_paths else ''}"
            )

        self.status.set_status_text("Saving…")
        self.save_jobs.start_job(lambda _: save_project(result, Path(directory), *arguments, None), report_save)

    def copy_script(self) -> None:
        if not (lines := self._format_code()):
            return self.status.set_status_text("This result was not made here: open it in Python with cooc.load.")
        QApplication.clipboard().setText(format_script(lines, self.result.paint))
        self.status.set_status_text("The script is on the clipboard.")

    def mark_outdated_steps(self) -> None:
        for step in self.steps:
            state = self._computed_states.get(step.title)
            self.form.set_outdated(step, state is not None and state != self._get_state(step))

    def _format_code(self) -> list[str]:
        return self.request.format_code() if self.request else self._apply_code

    def _get_state(self, step: Step) -> Any:
        """Return all that the output of `step` depends on."""
        steps = self.steps[: self.steps.index(step) + 1]
        return self.source.get_values(), list(map(self.form.get_step_values, steps)), self.get_edits(step)

    def _get_frame_index(self) -> int | None:
        return self._canvas.get_frame_index() if self._canvas else None

    def _make_input_request(self) -> InputRequest:
        request, shapes = self.source.make_request(), self.source.region.value
        if not shapes:
            return request
        if not (self._canvas and len(shapes.data)):
            raise CoocError(f"The layer {shapes.name} has no shape on the input: draw one, or choose the whole frame.")
        return replace(
            request, read_options=request.read_options | {"region": self._canvas.measure_bounding_box(shapes)}
        )

    def _make_request(self, step: Step) -> RunRequest:
        return RunRequest(
            self._make_input_request(), self.preset.value, self.form.read_settings(), **self.get_edits(step)
        )

    def _call_or_report(self, function: Callable[[], Any]) -> Any:
        try:
            return function()
        except CoocError as error:
            return self.status.set_status_text(str(error))

    def _start_job(self, work: Callable[[Job], Any], on_done: Callable[[Any], None]) -> None:
        def warm_up_and_work(job: Job) -> Any:
            _warm_up()
            return work(job)

        self._layers_in_use = {*self.source.chosen_layers, self._canvas and self._canvas.input_layer}
        self.status.show_progress("starting", 0, 1)
        self.run_jobs.start_job(warm_up_and_work, on_done)

    def _describe_input(self) -> None:
        self.mark_outdated_steps()
        try:
            request = self.source.make_request()
        except CoocError as error:
            self._canvas, self.source.summary.value = None, str(error)
            return self.read_jobs.abandon_job()
        self.source.summary.value = "Reading…"
        self.read_jobs.start_job(lambda _: request.open_stack(), self._show_input)

    def _show_input(self, stack: Any) -> None:
        from napari_cooc.ui.canvas import Canvas

        self._canvas = Canvas(self.viewer, stack.layout, stack, stack.read_rgb)
        self.source.summary.value = repr(stack)
        self.warm_up_jobs.start_job(lambda _: _warm_up(), lambda _: _collect_garbage_once())
        self.source.axes.native.setPlaceholderText(getattr(stack.series, "axes", "auto"))
        self.source.reset_choices()
        self.mark_outdated_steps()

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.status.show_progress(stage, done, total)
        if stage == "masks" and self._draft.layer:
            self._draft.refresh_current_frame()

    def _show_draft(self, stack: Any, name: str, read_frame: Callable[[int], Any]) -> None:
        from napari_cooc.ui.canvas import Canvas

        if self.run_jobs.current_job and not self.run_jobs.current_job.cancel.is_set():
            canvas = Canvas(self.viewer, stack.layout, stack, stack.read_rgb)
            self._draft.show_masks(canvas, name, read_frame, self.layers and self.layers.masks)

    def _show_run(
        self, view: ResultViewModel, request: RunRequest | None, states: dict[str, Any], step: Step | None = None
    ) -> None:
        from napari_cooc.ui.layers import update_or_add_layers

        self._draft.remove_layer(self.viewer)
        previous_layers, self.layers = self.layers, update_or_add_layers(self.viewer, view, self.layers)
        self._computed_states = (self._computed_states if request and previous_layers is self.layers else {}) | states
        if view.result:
            self.request, selection = request, self.viewer.layers.selection
            if not selection.active or selection.active.mode == "pan_zoom":
                selection.active = self.layers.masks
            self.viewer.update_console({"cooc_result": view.result})
            self.status.set_status_text(". ".join(line.strip() for line in repr(view.result).splitlines()[:2]))
        elif step:
            self.layers.reveal_layer(step.layer_role)
            self.status.set_status_text(f"{step.title} is done.")
        self._update_tabs(view)

    def _update_tabs(self, view: ResultViewModel) -> None:
        self.plots.set_plots(view.plots)
        is_first_result = view.result and not self.tabs.isTabVisible(SAVE_TAB)
        for tab, content in enumerate((view.objects is not None or view.result, view.plots, self.result), METHOD_TAB):
            self.tabs.setTabVisible(tab, bool(content))
        if is_first_result:
            self.tabs.setCurrentIndex(METHOD_TAB)
        self.update_method_panel(view)
        self.source.reset_choices()
        self.mark_outdated_steps()

    def _adopt_selected_result(self) -> None:
        layers = getattr(self.viewer.layers.selection.active, "metadata", {}).get("layers")
        if layers and layers is not self.layers and layers.view.method == self.method and not self.run_jobs.current_job:
            self.layers, self.request, self._computed_states, self._apply_code = layers, None, {}, []
            self._update_tabs(layers.view if layers.view.plots else layers.view.add_figures({}))

    def _ask_and_save(self) -> None:
        if directory := self.export_panel.ask_for_directory():
            self.save_result(directory, overwrite=any(directory.glob("[!.]*")))

    def _handle_error(self, error: Exception) -> None:
        if "_draft" in vars(self):
            self._draft.remove_layer(self.viewer)
        if isinstance(error, Cancelled):
            return self.status.set_status_text("Cancelled. Finished work is kept for the next run.")
        if isinstance(error, CoocError | OSError):
            return self.status.set_status_text(str(error))
        self.status.set_status_text(
            f"The run failed ({error!r}): please report it, with the traceback that napari shows."
        )
        raise error

    def _handle_layer_removal(self, event: Any) -> None:
        if event.value in self._layers_in_use:
            self.run_jobs.cancel_job()

    def _handle_axis_order(self) -> None:
        """Only a layer's frames depend on it. napari also emits this when removing layers changes the axis count."""
        if self.source.chosen_layers:
            self._describe_input()

    def _handle_parent_change(self, parent: Any) -> None:
        """Closing a dock leaves its widget without a parent."""
        if parent is None:
            self.run_jobs.cancel_job()
            self.read_jobs.abandon_job()
            for event, callback in self._list_viewer_callbacks():
                event.disconnect(callback)

    def _handle_destruction(self) -> None:
        for runner in (self.run_jobs, self.save_jobs, self.warm_up_jobs, self.read_jobs):
            runner.abandon_job()
        self._handle_parent_change(None)


def _warm_up() -> None:
    """Import and compile what a run needs, while the user is still choosing its settings."""
    with _warm_up_lock:
        from napari_cooc.ui import layers, session  # noqa: F401

        layers.compile_label_colormaps()


@cache
def _collect_garbage_once() -> None:
    """After so many imports a full collection is due. During a run it would stall every worker."""
    gc.collect()
