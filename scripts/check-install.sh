#!/bin/sh
# Install Dynalane into a new environment outside the checkout, and use it there.
# Usage: scripts/check-install.sh wheel|git|lowest
#   wheel, git  Install from a built wheel or from the checkout's git URL, and run the demo.
#   lowest      Install the lowest versions that setup.cfg allows, and run the tests.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${PYTHON:-python3}" -m venv env
PATH=$work/env/bin:$PATH
git clone --quiet "$root" source

case ${1:-} in
wheel)
    pip wheel --quiet --no-deps --wheel-dir dist ./source
    pip install --quiet -c source/constraints.txt dist/*.whl
    dynalane demo ;;
git)
    pip install --quiet -c source/constraints.txt "git+file://$root"
    dynalane demo ;;
lowest)
    sed -n 's/^ *\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' source/setup.cfg >lowest.txt
    pip install --quiet -c lowest.txt "./source[sb3,dask,dev]"
    cd source
    OMP_NUM_THREADS=1 pytest -n auto --dist loadfile ;;
*)
    echo "Give one of wheel, git and lowest." >&2
    exit 2 ;;
esac
