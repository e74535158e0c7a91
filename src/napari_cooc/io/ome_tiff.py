"""The OME-XML of a TIFF dataset, which may span several files and have a companion metadata file."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from napari_cooc.errors import CoocError
from napari_cooc.io.paths import make_absolute
from napari_cooc.io.series import translate_read_errors

COMPANION_SUFFIXES = (".ome", ".xml")


@dataclass(frozen=True)
class OmeMetadata:
    root: ElementTree.Element
    path: Path
    """The file that holds the XML."""
    pixel_files: tuple[Path, ...]
    """The TIFF files of the dataset."""

    def format_xml(self) -> str:
        return ElementTree.tostring(self.root, encoding="unicode")


def read_ome_metadata(path: Path, xml: str | bytes | None, require_companion: bool = True) -> OmeMetadata | None:
    """Parse the `xml` of the file at `path`, or the metadata file that its BinaryOnly element refers to.

    Returns None if there is no valid XML, and raises `CoocError` if a file that it refers to is missing.
    """
    try:
        root = ElementTree.fromstring(xml or "")
    except ElementTree.ParseError:
        return None
    metadata_path = path
    if (reference := root.find("{*}BinaryOnly")) is not None:
        metadata_path = make_absolute(path.parent / reference.get("MetadataFile", ""))
        if not metadata_path.is_file():
            if not require_companion:
                return None
            raise CoocError(
                f"The metadata file {metadata_path} of {path.name} is missing: restore it, or read only the pages of "
                f"{path.name} by naming their axes, as in --axes TYX (axes= in Python)."
            )
        root = _parse_metadata_file(metadata_path)
    pixel_files = _resolve_file_references(root, metadata_path)
    if missing_files := [file for file in pixel_files if not file.is_file()]:
        raise CoocError(
            f"{missing_files[0]} is missing ({len(missing_files)} of the {len(pixel_files)} files of the OME-TIFF "
            f"{path.name}): restore it under that name, or export the images as one TIFF."
        )
    return OmeMetadata(root, metadata_path, pixel_files)


def _parse_metadata_file(path: Path) -> ElementTree.Element:
    with translate_read_errors(path):
        if path.suffix.lower() in COMPANION_SUFFIXES:
            return ElementTree.fromstring(path.read_bytes())
        with tifffile.TiffFile(path) as file:
            return ElementTree.fromstring(file.pages.first.description)


def _resolve_file_references(root: ElementTree.Element, path: Path) -> tuple[Path, ...]:
    """Return the files that hold planes. References to `path` itself, which may have been renamed, are removed."""
    tiff_data = root.findall(".//{*}TiffData")
    if path.suffix.lower() in COMPANION_SUFFIXES:
        root.attrib.pop("UUID", None)  # tifffile would take it for the UUID of the opened TIFF
        return tuple(make_absolute(path.parent / name) for name in _list_file_names(tiff_data))
    file_uuid, names = root.get("UUID", "").strip().lower(), _list_file_names(tiff_data)
    is_single_file = len(names) == 1 and not (file_uuid and (path.parent / names[0]).is_file())
    for element in tiff_data:
        for uuid in element.findall("{*}UUID"):
            if is_single_file or (file_uuid and (uuid.text or "").strip().lower() == file_uuid):
                element.remove(uuid)
    return tuple(dict.fromkeys([path, *(make_absolute(path.parent / name) for name in _list_file_names(tiff_data))]))


def _list_file_names(tiff_data: list[ElementTree.Element]) -> list[str]:
    names = (uuid.get("FileName") for element in tiff_data for uuid in element.iterfind("{*}UUID"))
    return list(dict.fromkeys(filter(None, names)))
