#!/bin/sh
# The comparisons of controllers in docs/benchmarks.md, on SUMO and on seeds 0 to 4.
# Usage: benchmarks/controllers.sh PART [OUT], with the real data in $DATA. A part trains the models that it needs,
# resumes if it is stopped, and leaves its tables in OUT/tables. $SHIPPED names the shipped agents to judge, $SEEDS
# how many seeds, and $JOBS how many processes.
set -eu
part=$1 out=${2:-runs/controllers} data=${DATA:-../shared/data}
each() { option=$1; shift; for value in "$@"; do printf ' --%s %s' "$option" "$value"; done; }
rules=$(each controller advanced-mp+static advanced-mp+schedule advanced-mp+queue actuated+queue)
headline=$(each scenario tidal tidal-medium surge inner day@07:00-09:00 day@16:30-18:30)
shipped=$(each controller ${SHIPPED:-mtgad mtgad-plus})
junction_only=$(each set surroundings=false hidden=32 slow_weight=0 exit_weight=0)
models=

# train NAME AGENT OPTION...: train a model unless that is done, and add it to $models.
train() {
    name=$1; shift
    dynalane train "$@" --out "$out/$name" --resume
    models="$models --controller $out/$name"
}
# bench NAME OPTION...: all comparisons share one folder, so no episode runs twice.
bench() {
    name=$1; shift
    dynalane bench --out "$out/bench" --no-keep-earlier --seeds "${SEEDS:-5}" ${JOBS:+--jobs "$JOBS"} "$@"
    mkdir -p "$out/tables"
    cp "$out/bench/summary.md" "$out/tables/$name.md"
    cp "$out/bench/results.csv" "$out/tables/$name.csv"
}

case $part in
rules)
    for signals in webster actuated max-pressure advanced-mp; do
        models="$models $(each controller $signals+schedule $signals+queue)"
    done
    bench rules --engine fast $models $headline ;;
shipped)
    bench shipped --controller advanced-mp+schedule $shipped $headline $(each scenario balanced tidal-light)
    bench shipped-surge --controller actuated+queue $shipped --scenario surge
    bench shipped-evening --controller advanced-mp+static $shipped --scenario day@16:30-18:30 ;;
agents)
    for seed in 0 1 2; do train "plus-$seed" mtgad-plus $junction_only --budget 8min --seed $seed; done
    for seed in 0 1 2; do train "maskable-$seed" sb3-maskable-ppo --budget 8min --seed $seed; done
    for agent in sb3-ppo sb3-a2c sb3-dqn frap; do train $agent $agent --budget 8min; done
    bench agents $rules $models $headline ;;
ablations)
    for seed in 0 1 2; do train "quick-$seed" mtgad-plus $junction_only --budget 2min --seed $seed; done
    for change in attention=false predictor=false gamma_lane=0.992 gamma_lane=0.95 gamma_phase=0.95; do
        train "$change" mtgad-plus $junction_only --budget 2min --set "$change"
    done
    bench ablations $rules $models $headline ;;
transfer)
    bench transfer --controller advanced-mp+schedule $shipped $(each scenario "$(dirname "$0")"/scenarios/*.toml) ;;
lanes)
    bench loss --scenario tidal --saturation-loss 0.23 $(each controller advanced-mp+schedule mtgad-plus)
    bench fixed --scenario tidal --lanes "L S S R" $(each controller advanced-mp mtgad-plus) ;;
days)
    for day in muenster_03150:2015-09-15 muenster_01050:2015-09-15 saltlake_7241:2023-10-24; do
        set -- --counts "$data/counts/${day%:*}.csv.gz" --day "${day#*:}" --lanes "L D S S R"
        bench "${day%:*}" "$@" $(each controller advanced-mp+schedule webster+static actuated+static) $shipped
    done ;;
peaks)
    for day in muenster_03150:2015-09-15 muenster_01050:2015-09-15 saltlake_7241:2023-10-24; do
        bench "${day%:*}-peaks" --counts "$data/counts/${day%:*}.csv.gz" --day "${day#*:}" --lanes "D L S R" --scale 1.3 \
            $(each scenario day@07:00-09:00 day@16:00-18:00) $(each controller webster+static actuated+static) $shipped
    done ;;
*)
    echo "PART is one of rules, shipped, agents, ablations, transfer, lanes, days and peaks." >&2
    exit 2 ;;
esac
