"""Small scenarios built with netconvert, for the tests of reading and converting users' networks."""

import subprocess

from dynalane.sumo_networks.tools import binary


def build(folder, nodes, edges, connections=(), *options):
    """Write ``map.net.xml``. Node ``c`` is a signal; an edge is (from, to, lanes[, inner XML]), named ``from-to``."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = {
        "node": [
            f'<node id="{name}" x="{x}" y="{y}" type="{"traffic_light" if name == "c" else "priority"}"/>'
            for name, (x, y) in nodes.items()
        ],
        "edge": [
            f'<edge id="{a}-{b}" from="{a}" to="{b}" numLanes="{lanes}">{"".join(inner)}</edge>'
            for a, b, lanes, *inner in edges
        ],
        "connection": [
            f'<connection from="{a}" to="{b}" fromLane="{source}" toLane="{target}"/>'
            for a, source, b, target in connections
        ],
    }
    for kind, items in parts.items():
        (folder / f"{kind}.xml").write_text(f"<{kind}s>{''.join(items)}</{kind}s>")
    inputs = [f"--{kind}-files={kind}.xml" for kind in parts]
    command = [
        binary("netconvert"),
        *inputs,
        "--no-turnarounds",
        "-X",
        "never",
        "-o",
        "map.net.xml",
        *options,
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "map.net.xml"


def configure(folder, routes, additional="", **options):
    """Write ``case.sumocfg`` for the map in ``folder``. Option names have ``_`` for ``-``."""
    (folder / "trips.rou.xml").write_text(f"<routes>{routes}</routes>")
    (folder / "more.add.xml").write_text(f"<additional>{additional}</additional>")
    files = {"net_file": "map.net.xml", "route_files": "trips.rou.xml", "additional_files": "more.add.xml"}
    body = "".join(
        f'<{name.replace("_", "-")} value="{value}"/>' for name, value in (files | options).items()
    )
    (folder / "case.sumocfg").write_text(f"<configuration>{body}</configuration>")
    return folder / "case.sumocfg"


def plain_sumo(config, *options):
    """Run SUMO itself in the scenario's folder."""
    command = [binary("sumo"), "-c", config.name, "-X", "never", *map(str, options)]
    done = subprocess.run(command, cwd=config.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
