#!/bin/sh
# Makes .venv, installs the project in it, and hands over to doit.
set -e
cd "$(dirname "$0")"
extra=$([ "$1" = test ] || [ "$1" = lowest ] && echo '[dev]' || true)
if ! cmp -s pyproject.toml ".venv/installed$extra"; then
    python3 -m venv .venv
    .venv/bin/pip install --quiet --editable ".$extra"
    cp pyproject.toml ".venv/installed$extra"
fi
PATH="$PWD/.venv/bin:$PATH" exec .venv/bin/doit "$@"
