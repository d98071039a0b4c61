import json
import signal
import subprocess
import sys
import time

import pytest

from dynalane import checkpoints

COUNTS = "time,NBL,NBT,SBT,EBL,WBT\n" + "".join(
    f"2024-05-0{day} {hour:02}:00,{'' if (day, hour) == (2, 8) else 100},200,300,50,70\n"
    for day in (1, 2, 3, 4)
    for hour in range(24)
)


def test_json_is_the_only_output_even_when_sumo_talks(dynalane_cli):
    result = json.loads(
        dynalane_cli(
            "run", "tidal", "--to", "00:03", "--controller", "actuated", "--sumo-args=--verbose", "--json"
        ).stdout
    )
    assert result["demand"] == result["arrived"] + result["unfinished"] == 200
    assert (result["engine"], result["seed"], result["versions"]["sumo"]) == ("sumo", 0, "1.28.0")
    assert result["controller"].startswith("actuated(range_m=") and result["scenario"]["synthetic"]


def test_a_rule_run_never_imports_torch():
    script = "import sys; from dynalane.experiments.cli.main import cli; "
    script += "cli(['run', 'tidal', '--to', '00:02'], standalone_mode=False)"
    done = subprocess.run(
        [sys.executable, "-c", f"{script}; print('torch' in sys.modules)"], capture_output=True, text=True
    )
    assert "delay_s" in done.stdout and done.stdout.endswith("False\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tidal", "--lanes", "D S R"], "left turns would have no lane"),
        (["tidal", "--controller", "mtgadd"], "no controller 'mtgadd'"),
        (["missing.sumocfg"], "missing.sumocfg does not exist"),
        (["tidal", "--no-tune", "--sumo-args", "--nonsense 1"], "nonsense"),
        (["tidal", "--no-tune", "--engine", "fast", "--gui"], "cannot run SUMO-GUI"),
    ],
)
def test_a_mistake_gets_one_message(arguments, cause, dynalane_cli):
    done = dynalane_cli("run", *arguments, ok=False)
    assert done.stdout == "" and done.stderr.startswith("Error: ") and cause in done.stderr


def test_training_on_counts_survives_a_kill_and_remembers_its_days(dynalane_cli, tmp_path):
    (tmp_path / "counts.csv").write_text(COUNTS)
    counts, model = ["--counts", tmp_path / "counts.csv", "--lanes", "L D S R"], tmp_path / "größe, 1"
    train = ["train", "mtgad", *counts, "--days", "2024-05-01..2024-05-03", "--out", model]
    command = [sys.executable, "-m", "dynalane", *map(str, train)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        said = b""
        while b"Training" not in said and (more := process.stderr.read1()):
            said += more
        time.sleep(1)
        process.send_signal(signal.SIGTERM)
        said += process.stderr.read()
        assert b"Traceback" not in said and b"with --resume" in said and process.wait() != 0
    assert b"Using 2 days; passing over 1" in said
    stopped = checkpoints.describe(model)
    resumed = json.loads(
        dynalane_cli(*train, "--resume", "--budget", f"{stopped['trained_s'] + 1}s", "--json").stdout
    )
    assert resumed["steps"] > stopped["steps"] > 0 and resumed["days_passed_over"] == 1
    for day, seen in (("2024-05-03", True), ("2024-05-04", False)):
        done = dynalane_cli(
            "run", "day", *counts, "--day", day, "--to", "00:05", "--controller", model, "--json"
        )
        assert (
            json.loads(done.stdout)["trained_on_this_day"] is seen
            and ("trained on this day" in done.stderr) is seen
        )
