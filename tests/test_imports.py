import ast
import os
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import napari_cooc
from napari_cooc.networks.device import has_avx2

PACKAGE_DIRECTORY = Path(napari_cooc.__file__).parent
LAYERS = [
    {"errors", "core", "samples"},
    {"config", "networks", "io", "features", "segmenters", "masks", "hybrid_graph"},
    {"word_cooccurrence", "tracking"},
    {"models"},
    {"engine"},
    {"project"},
    {"pipeline"},
    {"api", "stepwise"},
    {"ui", "cli", "__init__"},
]
LAYER_BY_SUBPACKAGE = {name: index for index, names in enumerate(LAYERS) for name in names}
IMPORTERS_BY_LIBRARY = {
    "napari": {"ui", "cli"},
    "qtpy": {"ui", "cli"},
    "magicgui": {"ui"},
    "superqt": {"ui"},
    "distributed": {"engine"},
    "torch": {"networks"},
}


def read_imports(package_directory):
    """Return, by module, the absolute dotted names of all that it imports, at any depth of its syntax tree."""
    imports = {}
    for path in package_directory.rglob("*.py"):
        parts = path.relative_to(package_directory.parent).with_suffix("").parts
        names = imports[".".join(parts).removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                names.update(f"{source}.{alias.name}" for alias in node.names)
    return imports


def find_import_cycle(package_directory):
    """Return the modules of one import cycle, or an empty set."""
    imports = read_imports(package_directory)
    graph = {
        module: {name if name in imports else name.rpartition(".")[0] for name in names}
        for module, names in imports.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def get_subpackage(name):
    return [*name.split("."), "__init__"][1]


def run_program(program):
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})


def test_no_import_cycle_between_files():
    assert not find_import_cycle(PACKAGE_DIRECTORY)


@pytest.mark.parametrize(
    "closing_import",
    [
        "import package.first",
        "from package import first",
        "from ..first import value",
        "def load():\n    from package.first import value",
        "if TYPE_CHECKING:\n    from package.first import value",
    ],
)
def test_detector_finds_an_injected_cycle(tmp_path, closing_import):
    package = tmp_path / "package"
    (package / "inner").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "first.py").write_text("from package.inner import value")
    (package / "inner/__init__.py").write_text("from .last import value")
    (package / "inner/last.py").write_text("import os")
    assert not find_import_cycle(package)
    (package / "inner/last.py").write_text(closing_import)
    assert find_import_cycle(package) == {"package.first", "package.inner", "package.inner.last"}


def test_modules_import_no_higher_layer():
    for module, names in read_imports(PACKAGE_DIRECTORY).items():
        subpackage = get_subpackage(module)
        for name in names:
            library = name.partition(".")[0]
            if library == "napari_cooc":
                assert LAYER_BY_SUBPACKAGE[get_subpackage(name)] <= LAYER_BY_SUBPACKAGE[subpackage], (module, name)
            assert subpackage in IMPORTERS_BY_LIBRARY.get(library, {subpackage}), (module, name)


def test_only_the_pipeline_and_higher_layers_schedule_work():
    scheduling_modules = "napari_cooc.engine.executor", "napari_cooc.engine.scheduling"
    for module, names in read_imports(PACKAGE_DIRECTORY).items():
        subpackage = get_subpackage(module)
        if subpackage != "engine" and LAYER_BY_SUBPACKAGE[subpackage] < LAYER_BY_SUBPACKAGE["pipeline"]:
            scheduling_names = {name for name in names if name.startswith(scheduling_modules)}
            assert scheduling_names <= {"napari_cooc.engine.executor.CORE_COUNT"}, module


def test_package_and_command_line_import_no_numerical_library():
    run_program("import sys, napari_cooc.cli; assert not {'numpy', 'numba', 'napari', 'dask'} & set(sys.modules)")


@pytest.mark.parametrize(
    "preset",
    ["classic", pytest.param("default", marks=pytest.mark.skipif(not has_avx2(), reason="the x86 backend needs AVX2"))],
)
def test_preset_does_not_import_torch(preset, tmp_path):
    run_program(f"""
import sys
import napari_cooc as cooc
from napari_cooc import samples

for method, source, key in ((cooc.discover, samples.TABLE, "tokens"), (cooc.cosegment, samples.HORSES, "parts")):
    result = method(cooc.read(source, frames=(0, 2)), preset={preset!r}, settings={{key: {{"patches": 64}}}})
    result.save({str(tmp_path)!r} + "/" + key)
assert "torch" not in sys.modules
""")


def test_no_module_shadows_a_public_name():
    modules = sorted(read_imports(PACKAGE_DIRECTORY))
    assert not {get_subpackage(module) for module in modules} & set(napari_cooc.__all__)
    run_program(f"""
import importlib, inspect
import napari_cooc as cooc

for module in {modules!r}:
    importlib.import_module(module)
assert inspect.isfunction(cooc.cooccurrence)
assert all(callable(getattr(cooc, name)) for name in cooc.__all__)
""")
