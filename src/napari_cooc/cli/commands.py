"""What each command does."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import napari_cooc as cooc
from napari_cooc.cli.parser import METHOD_BY_COMMAND
from napari_cooc.cli.work_directory import open_work_directory
from napari_cooc.config.loading import load_settings, parse_value
from napari_cooc.config.schema import SETTINGS_BY_METHOD
from napari_cooc.errors import CoocError, NoWeights


def run_command(arguments: argparse.Namespace) -> int:
    """Return the exit status. The numerical libraries are imported only once the arguments have been checked."""
    commands = {
        "discover": _fit_model,
        "cosegment": _fit_model,
        "track": _fit_model,
        "apply": _apply_model,
        "view": _view_result,
        "demo": _run_demo,
    }
    # The libraries allocate many long-lived objects as they load, which the collector would keep scanning.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for file names that the console cannot encode
    try:
        commands[arguments.command](arguments)
    except (CoocError, OSError) as error:
        print(f"napari-cooc: {error}", file=sys.stderr)
        return 1
    return 0


def _fit_model(arguments: argparse.Namespace) -> None:
    overrides = {}
    for assignment in arguments.set:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise CoocError(f"--set {assignment} has no value: write it as stage.key=value.")
        overrides[key.strip()] = parse_value(value)
    settings = load_settings(
        SETTINGS_BY_METHOD[METHOD_BY_COMMAND[arguments.command]], arguments.preset, arguments.settings, overrides
    )
    _run_and_save(arguments, getattr(cooc, arguments.command), settings=settings)


def _apply_model(arguments: argparse.Namespace) -> None:
    _run_and_save(arguments, cooc.load(arguments.result).model.apply)


def _run_and_save(arguments: argparse.Namespace, method: Callable[..., Any], **options: Any) -> None:
    from napari_cooc.project.directory import check_destination
    from napari_cooc.project.export import get_exporters
    from napari_cooc.project.storage import describe_backups, save_project
    from napari_cooc.project.transaction import lock_directory

    get_exporters(arguments.export)  # a misspelt format is refused before the work
    read_options = {name: getattr(arguments, name) for name in ("axes", "channels", "frames", "region", "skip_bad")}
    options |= {name: getattr(arguments, name) for name in ("workers", "scheduler", "device")}
    stack, directory = cooc.read(arguments.input, **read_options), Path(arguments.out).expanduser()
    work_directory = open_work_directory(directory, is_shared=bool(arguments.scheduler))
    with lock_directory(directory), _show_progress() as progress:
        check_destination(directory, arguments.overwrite, stack.series.list_files())
        with nullcontext(arguments.cache) if arguments.cache else work_directory as cache:
            result = method(stack, cache=cache, progress=progress, **options)
            backup_paths = save_project(
                result, directory, arguments.overwrite, arguments.export, arguments.previews, arguments.workers
            )
            print(f"Read {result.stack}\n{result}\nMasks are in {directory / 'masks'}")
    if backup_paths:
        print(describe_backups(backup_paths))


def _view_result(arguments: argparse.Namespace) -> None:
    result = cooc.load(arguments.result)
    if not _has_display():
        raise CoocError(f"There is no display to open napari on: the masks are in {Path(arguments.result, 'masks')}.")
    _open_viewers([result])


def _run_demo(arguments: argparse.Namespace) -> None:
    from napari_cooc import samples
    from napari_cooc.project.rendering import draw_gallery, encode_image

    # Numbered, so that running the demo again replaces nothing.
    base = Path(arguments.out).expanduser()
    candidates = (Path(f"{base}-{number}") if number > 1 else base for number in count(1))
    directory = next(path for path in candidates if not path.is_file() and not any(path.glob("*")))
    results: list[Any] = []
    for method, sample in (
        (cooc.cosegment, samples.COINS),
        (cooc.discover, samples.TABLE),
        (cooc.cosegment, samples.HORSES),
    ):
        with _show_progress() as progress:
            try:
                results.append(method(sample, progress=progress))
            except NoWeights as error:
                print(f"{error}\nThe demo goes on with the classic preset.")
                results.append(method(sample, preset="classic", progress=progress))
        results[-1].save(directory / sample.stem)
        print(results[-1])
    (directory / "overlay.png").write_bytes(encode_image(draw_gallery(results), ".png"))
    print(f"The results are in {directory}, with an image of them in {directory / 'overlay.png'}")
    if _has_display():
        _open_viewers(results)


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _open_viewers(results: list[Any]) -> None:
    import napari

    try:
        import qtpy  # noqa: F401
    except ImportError:
        raise CoocError("napari needs Qt to open a window: pip install PySide6-Essentials") from None
    viewers = [napari.Viewer(title=f"napari-cooc {result.method}") for result in results]
    for viewer, result in zip(viewers, results, strict=True):
        cooc.show(result, viewer)
        widget_name = "Discover objects" if result.method == "discover" else "Segment common object"
        viewer.window.add_plugin_dock_widget("napari-cooc", widget_name)
    napari.run()


@contextmanager
def _show_progress() -> Iterator[Callable[[str, int, int], None]]:
    from tqdm import tqdm

    with tqdm(leave=False, disable=None) as bar:

        def update_bar(stage: str, done: int, total: int) -> None:
            if not bar.disable and (stage != bar.desc or done < bar.n):
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        yield update_bar
