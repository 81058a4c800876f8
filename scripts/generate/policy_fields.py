"""What the chart needs to refuse a policy with a misspelt field, derived from the CRDs."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

NOTICE = "# Generated from src/api by python3 -m scripts.generate. Do not edit.\n"
Schema = dict[str, Any]


def file(crds: str) -> str:
    """For each kind whose CRD keeps unknown fields: its fields, and a CEL expression that lists the unknown ones."""
    kinds = {}
    for crd in yaml.safe_load_all(crds):
        names = crd["spec"]["names"]
        top = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        spec = top["spec"]
        if spec.get("x-kubernetes-preserve-unknown-fields"):
            beside_spec = f"dyn(object).filter(name, !(name in {json.dumps(list(top))}))"
            expression = " + ".join([beside_spec, *unknown_fields(spec, "variables.spec", "spec")])
            kinds[names["kind"]] = {"plural": names["plural"], "fields": fields(spec), "unknownFields": expression}
    return NOTICE + yaml.safe_dump(kinds, width=60)


def fields(schema: Schema) -> Any:
    """In the shape of a value: a map for an object, a list of one item for a list, and otherwise the type's name."""
    if "properties" in schema:
        return {name: fields(field) for name, field in schema["properties"].items()}
    if "items" in schema:
        return [fields(schema["items"])]
    return schema.get("type", "any")


def unknown_fields(schema: Schema, value: str, path: str) -> Iterator[str]:
    """CEL lists of the paths of unknown fields. `value` is CEL for the value at `path`."""
    if "properties" in schema:
        known = ", ".join(f'"{name}"' for name in schema["properties"])
        yield f'{value}.map(name, !(name in [{known}]), "{path}." + name)'
        for name, field in schema["properties"].items():
            empty = "[]" if "items" in field else "{}"
            yield from unknown_fields(field, f'{value}[?"{name}"].orValue({empty})', f"{path}.{name}")
    elif "items" in schema:
        # Kubernetes 1.30 cannot flatten a list of lists, so each item's paths are joined.
        for in_item in unknown_fields(schema["items"], "item", f"{path}[*]"):
            yield f'{value}.map(item, {in_item}.join(", ")).filter(paths, paths != "")'
