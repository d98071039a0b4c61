#!/bin/sh
# Train the shipped agents on synthetic roads and demand, and put them in the package.
# Usage: scripts/train-shipped.sh [OUT [AGENT...]]. On one processor, mtgad gets the same weights twice;
# mtgad-plus trains on two cores against the clock, and gets similar ones.
set -eu
out=${1:-runs/shipped}
[ $# -gt 0 ] && shift
[ $# -gt 0 ] || set -- mtgad mtgad-plus
for agent in "$@"; do
    case $agent in
    mtgad) dynalane train mtgad --scenario random-peaks --steps 9000000 --seed 0 --out "$out/$agent" ;;
    mtgad-plus) python "$(dirname "$0")/train_mtgad_plus.py" "$out/$agent" ;;
    *) echo "AGENT is mtgad or mtgad-plus." >&2; exit 2 ;;
    esac
    target=$(dirname "$0")/../dynalane/agents/weights/$agent
    rm -rf "$target"
    mkdir -p "$target"
    cp "$out/$agent/checkpoint.json" "$out/$agent"/*.safetensors "$target"
done
