import inspect
import re
import runpy
import shlex
from pathlib import Path

import pytest
import tifffile

import napari_cooc as cooc
from napari_cooc.cli import main

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize("page", ["settings", "api"])
def test_reference_page_is_up_to_date(page):
    assert (DOCS / f"{page}.md").read_text(encoding="utf-8") == runpy.run_path(DOCS / "generate.py")[
        f"render_{page}_page"
    ]()


def test_examples_run(clip, horse_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("horses").symlink_to(horse_directory)
    tifffile.imwrite("clip.tif", clip[:3], photometric="rgb")
    tifffile.imwrite("other.tif", clip[3:5], photometric="rgb")
    page, names = (DOCS / "python.md").read_text(encoding="utf-8").replace(".mp4", ".tif"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            assert not any(main(shlex.split(line)[1:]) for line in code.splitlines())
    assert names["maps"].shape[:2] == (3, 2) and names["mine"].objects and Path("other-out/masks/00001.png").exists()


def test_link_targets_exist():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert heading in [title.lower().replace(" ", "-") for title in titles], (page, heading)


def test_public_signatures_resolve_at_run_time():
    public = [getattr(cooc, name) for name in cooc.__all__]
    classes = filter(inspect.isclass, public)
    members = [member for each in classes for name, member in inspect.getmembers(each) if not name.startswith("_")]
    functions = filter(inspect.isfunction, public + [getattr(member, "fget", member) for member in members])
    assert {"apply", "measurements", "discover"} <= {each.__name__ for each in functions if inspect.signature(each)}
