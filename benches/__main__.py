"""Runs the benchmark's parts and prints their figures."""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from . import churn, diagnosis, inspector, node, replay, scale, tenants

# Latency comes last of its kind, as it reaps the pods that the others share.
ON_THE_NODE = {
    "cost": node.cost,
    "cost-v2": node.cost_on_v2,
    "cost-with-inspector": node.with_inspector,
    "diagnosis-serving": diagnosis.serving,
    "beat": node.beat,
    "clutter": node.clutter,
    "latency": node.latency,
}
APART = {
    "scale": scale.scale,
    "window": scale.window,
    "replay": replay.replay,
    "replay-prometheus": replay.from_prometheus,
    "diagnosis-hot": diagnosis.hot,
    "inspector-cost": inspector.cost,
    "inspector-loss": inspector.loss,
    "inspector-busy-server": inspector.busy_server,
    "tenant-files": tenants.files,
    "tenant-selectors": tenants.selectors,
    "tenant-policies": tenants.policies,
    "tenant-holds": tenants.holds,
    "churn": churn.churn,
}


def succeeds(name: str, part: Callable[[], None]) -> bool:
    print(f"\n{name}", flush=True)
    began = time.monotonic()
    try:
        part()
    except Exception:
        traceback.print_exc()
        return False
    finally:
        print(f"  ({time.monotonic() - began:.0f} s)", flush=True)
    return True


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
    steps = {name: part for name, part in ON_THE_NODE.items() if name in wanted}
    if steps:
        steps = {"filling the node": node.fill, **steps, "emptying the node": node.empty}
    steps |= {name: part for name, part in APART.items() if name in wanted}
    if failed := [name for name, step in steps.items() if not succeeds(name, step)]:
        sys.exit(f"\nerror: these parts failed: {', '.join(failed)}")


main()
