repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the napari manifest
        entry: make lint
        language: system
        pass_filenames: false
