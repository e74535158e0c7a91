"""The command line's arguments."""

import argparse
from collections.abc import Callable, Mapping

METHOD_BY_COMMAND = {"discover": "discover", "cosegment": "cosegment", "track": "discover"}


def build_parser(purposes: Mapping[str, str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="napari-cooc")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str) -> Callable[..., object]:
        return subparsers.add_parser(name, help=purposes[name], description=purposes[name]).add_argument

    add_command("demo")("--out", default="cooc-demo", metavar="DIR", help="where results go (default: cooc-demo)")
    for name in METHOD_BY_COMMAND:
        add = add_command(name)
        _add_run_arguments(add)
        add("--preset", metavar="NAME", help="the settings to start from")
        add("--settings", metavar="FILE.toml", help="settings that override the preset")
        add("--set", action="append", default=[], metavar="stage.key=value", help="one setting; may be repeated")
        add(
            "--list-settings",
            action=_ListSettings,
            const=METHOD_BY_COMMAND[name],
            nargs=0,
            help="describe the settings and exit",
        )
    add = add_command("apply")
    add("result", metavar="RESULT", help="a directory that discover or cosegment wrote")
    _add_run_arguments(add)
    add_command("view")("result", metavar="RESULT")
    return parser


def _add_run_arguments(add: Callable[..., object]) -> None:
    def integer_list(text: str) -> list[int]:  # argparse shows this name in its error
        return [int(number) for number in text.split(",")]

    add("input", metavar="INPUT", help="a directory or glob of images, a video, a TIFF or an OME-Zarr")
    add("--out", required=True, metavar="DIR", help="a new directory for the result")
    add("--overwrite", action="store_true", help="replace a result that DIR already holds")
    add(
        "--export",
        default="",
        metavar="coco,csv",
        help="also write any of coco, csv, ctc, geff, tiff, ome-zarr and sheet",
    )
    add("--previews", action="store_true", help="embed a JPEG of each frame, for viewing without the input")
    add("--skip-bad", action="store_true", help="leave out the images that cannot be read, and list them")
    add("--frames", type=integer_list, metavar="START,STOP", help="the frames to use, from 0, without STOP")
    add("--region", type=integer_list, metavar="TOP,LEFT,BOTTOM,RIGHT", help="the part of each frame to use")
    add("--axes", metavar="TCYX", help="a letter for each axis of a TIFF")
    add("--channels", type=integer_list, metavar="0,2", help="the channels to use (default: all, or the model's)")
    add("--workers", type=int, metavar="N", help="cores to use (default: all)")
    add("--device", default="auto", metavar="auto|cpu|cuda|mps", help="where networks run (default: auto)")
    add("--cache", metavar="DIR", help="keep each stage's output here, also after the run")
    add("--scheduler", metavar="ADDRESS", help="run on a dask cluster whose workers share INPUT and DIR's parent")


class _ListSettings(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from napari_cooc.config.loading import describe_settings
        from napari_cooc.config.schema import SETTINGS_BY_METHOD

        print("Presets:", ", ".join(SETTINGS_BY_METHOD[self.const].presets))
        for key, values, allowed_values, applies_to, description in describe_settings(SETTINGS_BY_METHOD[self.const]):
            print(f"{key} = {values}\n    {description} ({allowed_values}; models: {applies_to})")
        parser.exit()
