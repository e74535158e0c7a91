"""Stages exchange typed records, and never dictionaries."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from types import NoneType
from typing import get_args, get_origin, get_type_hints

import numpy as np
import pytest

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.config.loading import load_settings
from napari_cooc.config.schema import SETTINGS_BY_METHOD
from napari_cooc.core.types import FrameResult
from napari_cooc.engine.executor import Executor
from napari_cooc.pipeline.run import run_pipeline


class TypeCheckingExecutor(Executor):
    def map_frames(self, name, work, *sources, subset=None):
        stage = super().map_frames(name, work, *sources, subset=subset)
        assert is_record_type(stage.record_type), name
        assert not contains_mapping([source[stage.indices[0]] for source in sources]), name
        return stage

    def compute_once(self, name, record_type, work, *dependencies):
        assert is_record_type(record_type) and not contains_mapping(dependencies), name
        return super().compute_once(name, record_type, work, *dependencies)


def is_record_type(annotation):
    if get_origin(annotation) is tuple or NoneType in get_args(annotation):
        return all(is_record_type(argument) for argument in get_args(annotation) if argument is not ...)
    if is_dataclass(annotation):
        return all(map(is_record_type, get_type_hints(annotation).values()))
    return annotation in (np.ndarray, bool, int, float, str, NoneType)


def contains_mapping(value):
    return any(map(contains_mapping, value)) if isinstance(value, list | tuple) else isinstance(value, Mapping)


def test_checks_detect_nested_dictionaries():
    @dataclass
    class Record:
        items: tuple[dict[str, int], ...] | None

    assert not is_record_type(Record) and not is_record_type(dict)
    assert contains_mapping([([{}],)])


@pytest.mark.parametrize("method", SETTINGS_BY_METHOD)
@pytest.mark.parametrize(
    ("preset", "source"), [("classic", samples.TABLE), ("classic", samples.NUCLEI), ("paper", samples.TABLE)]
)
def test_no_stage_takes_or_returns_a_dictionary(method, preset, source):
    with TypeCheckingExecutor().activate() as executor:
        run_pipeline(executor, cooc.read(source, frames=(0, 3)), load_settings(SETTINGS_BY_METHOD[method], preset))
    assert executor.latest_stages["masks"].record_type is FrameResult
