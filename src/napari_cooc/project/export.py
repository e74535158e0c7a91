"""The export formats, by name."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

from napari_cooc.errors import CoocError
from napari_cooc.project.export_coco import write_coco
from napari_cooc.project.export_ome import write_ome_tiff, write_ome_zarr
from napari_cooc.project.export_tracks import write_ctc, write_geff
from napari_cooc.project.measurements import build_measurement_table
from napari_cooc.project.project import Project
from napari_cooc.project.rendering import draw_contact_sheet, encode_image

type Exporter = Callable[[Project, Path], None]

MAX_SHEET_FRAMES = 60


def write_csv(project: Project, directory: Path) -> None:
    table = build_measurement_table(project)
    for column in ("name", "object_name", "unit"):  # a spreadsheet would run these as formulas
        table[column] = table[column].str.replace(r"^(?=\s*[=+\-@])", "'", regex=True)
    path = directory / "measurements.csv"
    table.to_csv(path, index=False, encoding="utf-8-sig", errors="backslashreplace", quoting=csv.QUOTE_NONNUMERIC)


def write_contact_sheet(project: Project, directory: Path) -> None:
    (directory / "overlays.jpg").write_bytes(encode_image(draw_contact_sheet(project, MAX_SHEET_FRAMES, 6), ".jpg"))


EXPORTERS: dict[str, Exporter] = {
    "coco": write_coco,
    "csv": write_csv,
    "ctc": write_ctc,
    "geff": write_geff,
    "tiff": write_ome_tiff,
    "ome-zarr": write_ome_zarr,
    "sheet": write_contact_sheet,
}


def get_exporters(formats: Iterable[str]) -> list[Exporter]:
    """`formats` may also be one comma-separated string. "png" is accepted, since those masks are always written."""
    names = {name.strip().lower() for name in (formats.split(",") if isinstance(formats, str) else formats)}
    if unknown_names := names - {*EXPORTERS, "png", ""}:
        raise CoocError(f"There is no export format {min(unknown_names)!r}: choose from {', '.join(EXPORTERS)}.")
    return [exporter for name, exporter in EXPORTERS.items() if name in names]
