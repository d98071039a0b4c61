#!/bin/sh
# The comparisons of controllers in docs/benchmarks.md, on SUMO and on seeds 0 to 4.
# Usage: benchmarks/controllers.sh PART [OUT], with the real data in $DATA. Each part resumes if it is stopped.
set -eu
part=$1 out=${2:-runs/controllers} data=${DATA:-../shared/data}
each() { option=$1; shift; for value in "$@"; do printf ' --%s %s' "$option" "$value"; done; }
rules=$(each controller advanced-mp+static advanced-mp+schedule advanced-mp+queue)

case $part in
synthetic)
    dynalane bench --out "$out/$part" $rules $(each controller mtgad-plus) \
        $(each scenario tidal tidal-medium surge inner day@07:00-09:00 day@16:30-18:30 balanced tidal-light) ;;
tidal)
    dynalane bench --out "$out/$part" $rules --scenario tidal \
        $(each controller webster+static mtgad mtgad-plus) ;;
loss)
    dynalane bench --out "$out/$part" --scenario tidal --saturation-loss 0.23 $(each controller advanced-mp+schedule mtgad-plus)
    dynalane bench --out "$out/$part-fixed" --scenario tidal --lanes "L S S R" --controller advanced-mp --controller mtgad-plus ;;
networks)
    for name in cologne1 ingolstadt1 cologne3; do
        config=$data/networks/$name/$name.sumocfg
        dynalane train mtgad-plus --scenario "$config" --init mtgad-plus --budget 4min --out "$out/$name-model" --resume
        dynalane bench --out "$out/$name" --scenario "$config" \
            $(each controller native actuated max-pressure advanced-mp mtgad-plus "$out/$name-model")
    done ;;
*)
    echo "PART is one of synthetic, tidal, loss and networks." >&2
    exit 2 ;;
esac
