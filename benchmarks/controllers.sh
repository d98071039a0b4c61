#!/bin/sh
# The comparisons of controllers in docs/benchmarks.md, on SUMO and on seeds 0 to 4.
# Usage: benchmarks/controllers.sh PART [OUT], with the real data in $DATA. A part trains the models that it needs,
# resumes if it is stopped, and leaves its tables in OUT/tables.
set -eu
part=$1 out=${2:-runs/controllers} data=${DATA:-../shared/data}
each() { option=$1; shift; for value in "$@"; do printf ' --%s %s' "$option" "$value"; done; }
rules=$(each controller advanced-mp+static advanced-mp+schedule advanced-mp+queue actuated+queue)
headline=$(each scenario tidal tidal-medium surge inner day@07:00-09:00 day@16:30-18:30)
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
    dynalane bench --out "$out/bench" --no-keep-earlier "$@"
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
agents)
    for seed in 0 1 2; do train "plus-$seed" mtgad-plus --budget 8min --seed $seed; done
    bench steady $rules $models --controller mtgad $(each scenario balanced tidal-light)
    for seed in 0 1 2; do train "maskable-$seed" sb3-maskable-ppo --budget 8min --seed $seed; done
    for agent in sb3-ppo sb3-a2c sb3-dqn frap; do train $agent $agent --budget 8min; done
    bench agents $rules $models --controller mtgad $headline ;;
ablations)
    for seed in 0 1 2; do train "quick-$seed" mtgad-plus --budget 2min --seed $seed; done
    for change in attention=false predictor=false gamma_lane=0.992 gamma_lane=0.95 gamma_phase=0.95; do
        train "$change" mtgad-plus --budget 2min --set "$change"
    done
    bench ablations $rules $models $headline ;;
paper)
    # MT-GAD against the paper's baselines, then its ablations, all at the same steps.
    small="--scenario random-peaks --steps 600000 --set envs=128 --set batch=256"
    pooled=
    for network in mtgad frap dqn; do
        for seed in 0 1 2; do train "paper-$network-$seed" mtgad $small --seed $seed --set network=$network; done
        pooled="$pooled --controller $network=$out/paper-$network-*"
    done
    models=
    train means mtgad $small --set attention=false
    train no-predictor mtgad $small --set predictor=false
    train one-discount mtgad $small --set gamma_lane=0.985
    train swapped mtgad $small --set gamma_phase=0.993 --set gamma_lane=0.985
    train sum-only mtgad $small --set split_weight=0
    set -f
    bench paper --controller advanced-mp+schedule $pooled $models $(each scenario tidal-light tidal) --seeds 3 ;;
transfer)
    bench transfer $(each controller advanced-mp+schedule mtgad mtgad-plus) \
        $(each scenario "$(dirname "$0")"/scenarios/*.toml) ;;
lanes)
    bench loss --scenario tidal --saturation-loss 0.23 $(each controller advanced-mp+schedule mtgad-plus)
    bench fixed --scenario tidal --lanes "L S S R" $(each controller advanced-mp mtgad-plus) ;;
days)
    for day in muenster_03150:2015-09-15 muenster_01050:2015-09-15 saltlake_7241:2023-10-24; do
        set -- --counts "$data/counts/${day%:*}.csv.gz" --day "${day#*:}" --lanes "L D S S R"
        bench "${day%:*}-rules" "$@" --engine fast $rules
        bench "${day%:*}" "$@" $(each controller advanced-mp+schedule webster+static actuated+static mtgad mtgad-plus)
    done ;;
peaks)
    for day in muenster_03150:2015-09-15 muenster_01050:2015-09-15 saltlake_7241:2023-10-24; do
        bench "${day%:*}-peaks" --counts "$data/counts/${day%:*}.csv.gz" --day "${day#*:}" --lanes "D L S R" --scale 1.3 \
            $(each scenario day@07:00-09:00 day@16:00-18:00) $(each controller webster+static actuated+static mtgad)
    done ;;
networks)
    config=$data/networks/cologne8/cologne8.sumocfg
    train cologne8 mtgad-plus --scenario "$config" --budget 3min
    bench cologne8 --scenario "$config" $models $(each controller native webster max-pressure actuated advanced-mp) ;;
*)
    echo "PART is one of rules, agents, ablations, paper, transfer, lanes, days, peaks and networks." >&2
    exit 2 ;;
esac
