name: Tests

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # `.ci/install-check` installs from this repository, and uv cannot fetch from a shallow one.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # A test whose program or model is absent is skipped. `.ci/run` installs them all, on Debian.
      - name: Install the programs for Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap fish ripgrep tmux zsh
          # Ubuntu's default keeps bubblewrap from making its namespaces.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the programs for macOS
        if: runner.os == 'macOS'
        run: brew install fish ripgrep tmux
      - run: make .venv/.installed-dev
      - name: Lint
        if: runner.os == 'Linux'
        run: make lint
      - name: Install as a user does, and hold a chat
        run: .ci/install-check
      - name: Test
        if: ${{ !cancelled() }}
        run: make test
        env:
          PYTEST_ADDOPTS: -rfEs
