#!/bin/bash
# Installs this copy of loopscore with the given Python. A runner that outlives its job installs it once.
set -euo pipefail
cd "$(dirname "$0")/../.."
sources=$(find pyproject.toml loopscore -type f ! -name '*.pyc' | sort | tr '\n' '\0' | xargs -0 cat | cksum)
venv="$RUNNER_TOOL_CACHE/venv/$(echo "$1 $sources" | cksum | cut -d ' ' -f 1)"
# In a container, or on a runner of your own, setup-python's Python is not where it was built to find its library.
libraries="$(dirname "$1")/../lib"
export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
if [ ! -e "$venv/complete" ]; then
    "$1" -m venv --clear --without-pip "$venv"
    "$1" -m pip --python "$venv/bin/python" install --quiet --no-compile --disable-pip-version-check .
    # In the link's place and under its name, so that this also holds where loopscore starts its own Python.
    rm "$venv/bin/python"
    cat >"$venv/bin/python" <<END
#!/bin/bash
export LOOPSCORE_LIBRARY_PATH="\${LD_LIBRARY_PATH-}"
export LD_LIBRARY_PATH=$(printf %q "$libraries")"\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
exec -a "\$0" $(printf %q "$1") "\$@"
END
    chmod +x "$venv/bin/python"
    touch "$venv/complete"
fi
echo "python=$venv/bin/python" >>"$GITHUB_OUTPUT"
