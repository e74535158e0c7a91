name: Test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: sudo env "PATH=$PATH" .ci/run

  # The viewer's tests need Xvfb, and the others that are left out need Linux's signals and limits.
  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install ".[dev]"
      - run: pytest --ignore tests/ui --ignore tests/cli/test_interruption.py --ignore tests/test_limits.py
