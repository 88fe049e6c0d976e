# Sourced after _venv.sh. Finds Node, installs Chromium and Playwright, and exports CHROMIUM.

if ! command -v node >/dev/null || ! command -v npm >/dev/null; then
    echo "Found no node and npm. Install Node.js 20 or later." >&2
    exit 1
fi

find_chromium() {
    command -v chromium || command -v chromium-browser || command -v google-chrome
}
if [ -z "${CHROMIUM:-}" ] && ! find_chromium >/dev/null; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "Found no Chromium. Run \`sudo apt-get install chromium\`, or set CHROMIUM to its path." >&2
        exit 1
    fi
    echo "Installing Debian's chromium ..." >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null
fi
CHROMIUM=${CHROMIUM:-$(find_chromium)}

ensure_venv dev
python -m pip install --quiet --disable-pip-version-check playwright==1.66.1
export CHROMIUM
