#!/bin/sh
# Train the shipped agents on synthetic demand, and put them in the package.
set -eu
out=${1:-runs/shipped}
dynalane train mtgad --scenario random --budget 5min --seed 0 --out "$out/mtgad"
dynalane train mtgad-plus --scenario random --budget 8min --seed 0 --out "$out/mtgad-plus"
for agent in mtgad mtgad-plus; do
    target=$(dirname "$0")/../dynalane/agents/weights/$agent
    rm -rf "$target"
    mkdir -p "$target"
    cp "$out/$agent/checkpoint.json" "$out/$agent"/*.safetensors "$target"
done
