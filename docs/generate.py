"""Write the settings and API references and the galleries: make docs"""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.config.loading import describe_settings
from napari_cooc.config.schema import SETTINGS_BY_METHOD
from napari_cooc.project.rendering import draw_gallery, encode_image

DOCS_DIRECTORY = Path(__file__).parent
SETTINGS_INTRODUCTION = """# Settings

A preset is a set of values for these settings. Change them with `--set stage.key=value`, with
`settings={"stage.key": value}` in Python, in a widget's sections, or in a TOML file that `--settings` or
`settings=` names:

```toml
[run]
seed = 7
```

`--set` overrides the file, and the file overrides the preset. **Models** lists those that a setting affects: `default`
and `classic` use patches in large scenes and proposals or intensity in repeated ones, a background in arenas, and the
given labels in `track`. `paper` uses SIFT or Harris corners. `make docs` writes this page.
"""
RESULT_MEMBERS = "save mask masks measurements paint track_graph"
PUBLIC_MEMBERS = {
    "Cosegmentation": f"{RESULT_MEMBERS} confidence likelihood parts segmentations",
    "Discovery": f"{RESULT_MEMBERS} objects instances tracks lineage presence detections tokens segmentations affinity",
    "Model": "apply extended settings",
    "Stack": "get_frame",
}


def render_settings_page() -> str:
    lines = [SETTINGS_INTRODUCTION]
    for method, settings_type in SETTINGS_BY_METHOD.items():
        lines += [f"## {method}\n", "| Setting | Value | May be | Models | Meaning |", "|---|---|---|---|---|"]
        lines += ["| `{}` | `{}` | {} | {} | {} |".format(*row) for row in describe_settings(settings_type)]
        lines.append("")
    return "\n".join(lines)


def render_api_page() -> str:
    lines = ["# API\n", "[Python](python.md) has the options and results. `make docs` writes this page.\n"]
    for name in sorted(cooc.__all__, key=lambda name: (name[0].isupper(), name)):
        public = getattr(cooc, name)
        lines.append(f"## {name}\n")
        if inspect.isfunction(public):
            lines.append(f"`{format_call(name, public)}`\n")
        summary, _, details = inspect.getdoc(public).partition("\n\n")
        lines += [f"{summary}\n", *[f"```text\n{details}\n```\n"] * bool(details)]
        if inspect.isclass(public) and (rows := list(describe_members(public))):
            lines += ["| Member | Meaning |", "|---|---|", *rows, ""]
    return "\n".join(lines)


def describe_members(public_class: type) -> Iterator[str]:
    """Yield a table row for each method and property that a user's program may call."""
    for name in PUBLIC_MEMBERS.get(public_class.__name__, "").split():
        member = inspect.getattr_static(public_class, name)
        usage = format_call(name, member) if inspect.isfunction(member) else name
        summary = inspect.getdoc(member).partition("\n\n")[0].replace("\n", " ")
        yield f"| `{usage}` | {summary} |"


def format_call(name: str, function: Callable) -> str:
    parameters = inspect.signature(function).parameters.values()
    return name + str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def write_galleries() -> None:
    horses = [cooc.cosegment(samples.HORSES, preset=preset) for preset in SETTINGS_BY_METHOD["cosegment"].presets]
    tables = [cooc.discover(samples.TABLE, preset=preset) for preset in SETTINGS_BY_METHOD["discover"].presets]
    for name, results in (("cosegment", [*horses, cooc.cosegment(samples.NUCLEI)]), ("discover", tables)):
        (DOCS_DIRECTORY / f"{name}.jpg").write_bytes(encode_image(draw_gallery(results), ".jpg"))


if __name__ == "__main__":
    write_galleries()
    (DOCS_DIRECTORY / "api.md").write_text(render_api_page(), encoding="utf-8")
    (DOCS_DIRECTORY / "settings.md").write_text(render_settings_page(), encoding="utf-8")
