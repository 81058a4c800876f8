"""The Kustomize base and components, rendered from the Helm chart."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

NOTICE = "# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.\n"
COMPONENT = NOTICE + "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
CHART_CRDS = Path("manifests/chart/charts/crd/crds/crd.yaml")
OPTIONAL = ["podMonitor", "prometheusRule", "dashboards", "networkPolicy"]


def render(*flags: str) -> str:
    text = subprocess.check_output(["helm", "template", "cpu-reaper", "manifests/chart", *flags], text=True)
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("# Source:"))
    return NOTICE + "".join(f"{line.rstrip()}\n" for line in lines)


def files() -> Iterator[tuple[Path, str]]:
    base = Path("manifests/base")
    # The namespace is apart, so that deleting the agent leaves the pause switch.
    yield base / "namespace.yaml", render("--show-only=templates/namespace.yaml")
    yield base / "agent.yaml", render("--set=crd.install=false,createNamespace=false")
    yield base / "crd.yaml", NOTICE + CHART_CRDS.read_text()
    yield base / "keep.yaml", render("--show-only=templates/keep.yaml")
    resources = "".join(f"  - {name}.yaml\n" for name in ("crd", "namespace", "keep", "agent"))
    yield base / "kustomization.yaml", f"{NOTICE}resources:\n{resources}"
    for value in OPTIONAL:
        name = value.lower()
        folder = Path("manifests/components") / name
        yield folder / f"{name}.yaml", render(f"--set={value}.enabled=true", f"--show-only=templates/{name}.yaml")
        yield folder / "kustomization.yaml", f"{COMPONENT}resources:\n  - {name}.yaml\n"
    folder = Path("manifests/components/inspector")
    yield folder / "daemonset.yaml", NOTICE + inspector_patch()
    yield folder / "kustomization.yaml", f"{COMPONENT}patches:\n  - path: daemonset.yaml\n"


def inspector_patch() -> str:
    """What the chart's value adds to the DaemonSet."""
    flags = ["--show-only=templates/daemonset.yaml"]
    plain, inspected = (yaml.safe_load(render(*flags, f"--set=inspector.enabled={it}")) for it in ("false", "true"))
    metadata = {key: plain["metadata"][key] for key in ("name", "namespace")}
    patch = {"apiVersion": plain["apiVersion"], "kind": plain["kind"], "metadata": metadata} | added(plain, inspected)
    return yaml.dump(patch, Dumper=IndentedLists, sort_keys=False)


def added(before: Any, after: Any) -> Any:
    """The parts of `after` that `before` lacks. A list's items are told apart by their names."""
    if isinstance(before, dict):
        return {key: added(before.get(key), value) for key, value in after.items() if before.get(key) != value}
    if isinstance(before, list):
        known = {item["name"]: item for item in before}
        return [{"name": it["name"]} | added(known.get(it["name"]), it) for it in after if it not in before]
    return after


class IndentedLists(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def schema(crd: str) -> str:
    """Tells Kustomize to merge by key the lists that the API server merges by key."""
    definition = next(yaml.safe_load_all(crd))["spec"]
    version = definition["versions"][0]
    fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    lists = {
        name: {
            "type": "array",
            "items": {"type": "object"},
            "x-kubernetes-patch-strategy": "merge",
            "x-kubernetes-patch-merge-key": field["x-kubernetes-list-map-keys"][0],
        }
        for name, field in fields.items()
        if field.get("x-kubernetes-list-type") == "map"
    }
    kind = {"group": definition["group"], "version": version["name"], "kind": definition["names"]["kind"]}
    policy = {
        "type": "object",
        "x-kubernetes-group-version-kind": [kind],
        "properties": {"spec": {"type": "object", "properties": lists}},
    }
    return json.dumps({"definitions": {"{version}.{kind}".format(**kind): policy}}, indent=2) + "\n"
