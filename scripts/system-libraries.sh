#!/bin/sh
# Make sure that SUMO's wheels can start: even without a window they link X11 and GL.
# Installs the libraries where that needs no password, and otherwise prints the command.
set -eu
python=$1
check="import libsumo, subprocess; from dynalane.sumo_networks.tools import binary
subprocess.run([binary('sumo'), '--version'], check=True)"
"$python" -c "$check" >/dev/null 2>&1 && exit 0

packages=$("$python" -c "from dynalane.sumo_networks.tools import SYSTEM_LIBRARIES; print(SYSTEM_LIBRARIES)")
if [ "$(id -u)" = 0 ]; then as_root=""; else as_root="sudo -n"; fi
if command -v apt-get >/dev/null && $as_root true 2>/dev/null; then
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages
    exec "$python" -c "$check" >/dev/null
fi
echo "SUMO needs system libraries that are missing. On Debian or Ubuntu, run:" >&2
echo "    sudo apt-get install $packages" >&2
exit 1
