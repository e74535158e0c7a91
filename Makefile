PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
SAMPLES := $(shell find sample_data -type f)

.PHONY: demo test lint docs

demo: .venv/installed
	$(BIN)/napari-cooc demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/npe2 validate napari.yaml

docs: .venv/installed
	$(BIN)/python docs/generate.py
	xvfb-run -a -s "-screen 0 1366x768x24" $(BIN)/python docs/screenshots.py

# The manifest and the samples are copied at install time, even for an editable install.
.venv/installed: .python-version pyproject.toml napari.yaml $(SAMPLES)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
