# Sourced by the scripts in this folder.

# ensure_venv EXTRAS: install the project with EXTRAS into .venv, and put that first on PATH.
# Sets $root to the repository. Exits on failure.
ensure_venv() {
    root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
    venv=$root/.venv
    stamp=$venv/installed-$1

    if [ ! -x "$venv/bin/python" ]; then
        python=$(find_python) || exit 1
        "$python" -m venv --clear "$venv" >&2 || exit 1
    fi
    wanted=$(cat "$root/pyproject.toml")
    if [ ! -f "$stamp" ] || [ "$(cat "$stamp")" != "$wanted" ]; then
        echo "Installing yoagent[$1] into $venv ..." >&2
        # A venv made by uv, or cut short, has no pip.
        [ -x "$venv/bin/pip3" ] || "$venv/bin/python" -m ensurepip >/dev/null || exit 1
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --editable "${root}[$1]" >&2 || exit 1
        printf '%s\n' "$wanted" >"$stamp"
    fi
    export PATH="$venv/bin:$PATH"
    unset PYTHONDONTWRITEBYTECODE # or each process that a test starts compiles the library again
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        set -- "$PYTHON"
    else
        set -- python3 python python3.14 python3.13 python3.12 python3.11
    fi
    for candidate; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "Found no Python 3.11 or later (tried: $*). Install one, or set PYTHON to its path." >&2
    return 1
}
