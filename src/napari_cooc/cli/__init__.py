"""The command line's entry point. It imports next to nothing, so that --help is instant."""

import gc
import os
import sys

COMMANDS = {
    "demo": "run both methods on the samples, and open napari if there is a display",
    "discover": "find the objects in a video, a time-lapse or a directory of frames",
    "cosegment": "segment the object that a set of images has in common",
    "track": "link the masks of any tool through time, and find their divisions",
    "apply": "use a saved result's model on new images",
    "view": "open a saved result in napari",
}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments in ([], ["-h"], ["--help"]):
        print("usage: napari-cooc COMMAND ...\n\nFind and segment objects without labels.\n")
        print(*(f"  {name:11}{purpose}" for name, purpose in COMMANDS.items()), sep="\n")
        print("\nFor example: napari-cooc discover clip.mp4 --out objects")
        print("A command's options: napari-cooc COMMAND --help")
        return 0
    # Before numpy loads: its threads would spin at start-up, and the executor's workers are all that is needed.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    gc.set_threshold(100_000)  # collections would take a tenth of the time of the imports
    try:
        from napari_cooc.cli.interrupts import normalize_interrupts

        with normalize_interrupts():
            from napari_cooc.cli.parser import build_parser

            namespace = build_parser(COMMANDS).parse_args(arguments)
            from napari_cooc.cli.commands import run_command

            return run_command(namespace)
    except KeyboardInterrupt:
        print("napari-cooc: stopped. The same command resumes.", file=sys.stderr)
        return 130
