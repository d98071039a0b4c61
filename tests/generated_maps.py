"""Small synthetic SUMO scenarios, made by SUMO's own generators."""

import random

import sumolib

from dynalane.sumo_networks.tools import run_tool

TYPES = """
    <vTypeDistribution id="mixed">
        <vType id="car" probability="8"/>
        <vType id="lorry" vClass="truck" probability="1"/>
        <vType id="coach" vClass="bus" probability="1"/>
    </vTypeDistribution>"""


def write_scenario(folder, routes, end_s, **options):
    """A configuration for ``folder / "map.net.xml"``, with these elements as its route file."""
    (folder / "trips.rou.xml").write_text(f"<routes>{routes}</routes>")
    stated = {"net-file": "map.net.xml", "route-files": "trips.rou.xml", "end": end_s}
    stated |= {name.replace("_", "-"): value for name, value in options.items()}
    lines = "".join(f'<{name} value="{value}"/>' for name, value in stated.items())
    (folder / "map.sumocfg").write_text(f"<configuration>{lines}</configuration>")
    return folder / "map.sumocfg"


def town(folder, seed, shape, vehicles=250, end_s=400):
    """A network of ``netgenerate`` with signals, and shortest paths between random edges."""
    words = [*shape.split(), "--seed", str(seed), "--tls.guess", "--tls.guess.threshold", "100"]
    run_tool("netgenerate", *words, "--output-file", "map.net.xml", cwd=folder)
    net = sumolib.net.readNet(str(folder / "map.net.xml"))
    chance = random.Random(seed)
    lines = []
    while len(lines) < vehicles:
        path, _ = net.getShortestPath(*chance.sample(net.getEdges(), 2))
        if path:
            edges = " ".join(edge.getID() for edge in path)
            depart = len(lines) * 0.7 * end_s / vehicles
            lines.append(
                f'<vehicle id="{len(lines)}" type="mixed" depart="{depart}"><route edges="{edges}"/></vehicle>'
            )
    return write_scenario(folder, TYPES + "".join(lines), end_s)


def crossroads(folder, kind, lanes=1):
    """One junction C of a kind, whose main road runs east and west, and a signal elsewhere to control."""
    places = {"N": (0, 200), "S": (0, -200), "E": (200, 0), "W": (-200, 0), "a": (0, 500), "c": (200, 500)}
    nodes = [f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in places.items()]
    nodes += [
        f'<node id="C" x="0" y="0" type="{kind}"/>',
        '<node id="b" x="100" y="500" type="traffic_light"/>',
    ]
    ends = [("a", "b"), ("b", "c"), *((side, "C") for side in "NSEW"), *(("C", side) for side in "NSEW")]
    edges = []
    for start, end in ends:
        priority = 2 if {start, end} & {"E", "W"} else 1
        sizes = f'numLanes="{lanes}" speed="13.89" priority="{priority}"'
        edges.append(f'<edge id="{start}{end}" from="{start}" to="{end}" {sizes}/>')
    (folder / "map.nod.xml").write_text(f"<nodes>{''.join(nodes)}</nodes>")
    (folder / "map.edg.xml").write_text(f"<edges>{''.join(edges)}</edges>")
    run_tool(
        "netconvert",
        "-n",
        "map.nod.xml",
        "-e",
        "map.edg.xml",
        "-o",
        "map.net.xml",
        "--no-turnarounds",
        cwd=folder,
    )
