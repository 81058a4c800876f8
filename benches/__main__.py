"""Runs the benchmark's parts and prints their figures."""

import argparse
import os
import platform
import re
from pathlib import Path

from . import churn, diagnosis, node, replay, scale

# Latency comes last of its kind, as it reaps the pods that the others share.
ON_THE_NODE = {
    "cost": node.cost,
    "diagnosis-calm": diagnosis.calm,
    "beat": node.beat,
    "clutter": node.clutter,
    "latency": node.latency,
}
APART = {"churn": churn.churn, "scale": scale.scale, "window": scale.window, "replay": replay.replay}
APART |= {"diagnosis-serving": diagnosis.serving, "diagnosis-hot": diagnosis.hot}


def main() -> None:
    names = [*ON_THE_NODE, *APART]
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(names)} [default: all]")
    wanted = set(parser.parse_args().parts or names)
    if unknown := wanted - set(names):
        parser.error(f"no such part: {', '.join(unknown)}")
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(f"{os.cpu_count()} CPUs ({''.join(model)}), Linux {platform.release()}", flush=True)

    node.install()
    if wanted & ON_THE_NODE.keys():
        with node.full_node():
            for name in filter(wanted.__contains__, ON_THE_NODE):
                print(f"\n{name}", flush=True)
                ON_THE_NODE[name]()
    for name in filter(wanted.__contains__, APART):
        print(f"\n{name}", flush=True)
        APART[name]()


main()
