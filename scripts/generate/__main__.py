"""Rewrites the derived files, or with --check fails if one is stale."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from . import dashboards, kustomize, policy_fields

CHART_FILES = Path("manifests/chart/files")
WHOLLY_DERIVED = [CHART_FILES, Path("manifests/base"), Path("manifests/components")]


def derived(binary: str | None) -> Iterator[tuple[Path, str]]:
    """In order: the chart's files come before what is rendered from the chart."""
    command = [binary] if binary else ["cargo", "run", "--quiet", "--"]
    crd = subprocess.check_output([*command, "crd"], text=True)
    yield kustomize.CHART_CRDS, crd
    yield CHART_FILES / "policy-fields.yaml", policy_fields.file(crd)
    yield CHART_FILES / "alerts.yaml", Path("dashboards/alerts.yaml").read_text()
    for name, text in dashboards.files():
        yield Path("dashboards") / name, text
        yield CHART_FILES / name, text
    yield Path("manifests/examples/overlay/staging/openapi.json"), kustomize.schema(crd)
    yield from kustomize.files()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing")
    parser.add_argument("--binary", help="a cpu-reaper that was built from this source, in place of cargo run")
    flags = parser.parse_args()
    check = flags.check
    left_over = {path for folder in WHOLLY_DERIVED for path in folder.rglob("*") if path.is_file()}
    stale = []
    for path, text in derived(flags.binary):
        left_over.discard(path)
        if not path.exists() or path.read_text() != text:
            stale.append(path)
            if not check:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
    if check and (stale or left_over):
        sys.exit(f"stale: {', '.join(map(str, [*stale, *left_over]))}; run python3 -m scripts.generate")
    for path in left_over:
        path.unlink()


main()
