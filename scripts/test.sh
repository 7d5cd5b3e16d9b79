#!/usr/bin/env bash
# Install the pinned development versions into .venv, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -d .venv ]] || python3 -m venv .venv
.venv/bin/pip install --quiet --requirement requirements-dev.txt --editable .
.venv/bin/pytest --numprocesses auto --dist loadfile "$@"
