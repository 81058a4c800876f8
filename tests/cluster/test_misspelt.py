"""A policy with a misspelt field is refused or does nothing, whichever client sends it."""

import copy
import json
import re

import pytest
import yaml
from installs import MANIFESTS, Helm
from support import OUR_CRD, cli, install_crd, misspelling_refusal, refusal

from testbed import api, until
from testbed.objects import apps, policy

pytestmark = pytest.mark.ci

KINDS = {"CpuReaperPolicy": "cpureaperpolicies", "ClusterCpuReaperPolicy": "clustercpureaperpolicies"}


def valid_spec(kind):
    """It has every level. It selects no node, as a cluster-wide policy reaches the agents of other tests."""
    spec = {"podSelector": apps("web"), "nodeSelector": apps("none"), "budget": {"maxPerHour": 5}}
    spec |= {"containers": [{"name": "a"}, {"name": "b"}], "activeWindows": [{"name": "a"}]}
    return spec | ({"namespaceSelector": apps("none")} if kind == "ClusterCpuReaperPolicy" else {})


def levels(schema, value, path):
    """Each object of `value` that the CRD gives named fields, with its path. Of a list, it takes the last item."""
    if "properties" in schema:
        assert value is not None, f"add {path} to valid_spec"
        yield path, value
        for name, field in schema["properties"].items():
            yield from levels(field, value.get(name), f"{path}.{name}")
    elif "items" in schema:
        yield from levels(schema["items"], value and value[-1], f"{path}[*]")


def misspellings(kind):
    """For each level, the path of an unknown field and a spec that has it."""
    (crd,) = (crd for crd in yaml.safe_load_all(OUR_CRD.read_text()) if crd["spec"]["names"]["kind"] == kind)
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec = valid_spec(kind)
    for path, level in list(levels(schema, spec, "spec")):
        level["dryrun"] = True
        yield f"{path}.dryrun", copy.deepcopy(spec)
        del level["dryrun"]


def manifest(kind, name, spec):
    return policy(name) | {"kind": kind, "spec": spec}


def home(kind, namespace):
    return namespace if kind == "CpuReaperPolicy" else ""


def with_any_index(path):
    return re.escape(path).replace(r"\*", r"\d")


@pytest.mark.parametrize("kind", KINDS)
def test_at_every_level_a_create_and_an_update_are_refused_with_the_fields_name(kind, namespace):
    target = api.path(KINDS[kind], home(kind, namespace))
    stored = api.call("POST", target, manifest(kind, namespace, valid_spec(kind)))
    try:
        for path, spec in misspellings(kind):
            for request in [
                ("POST", f"{target}?fieldValidation=Ignore", manifest(kind, "new", spec)),
                ("PATCH", f"{target}/{namespace}", {"spec": spec}),
            ]:
                assert f'unknown field {path}"' in refusal(lambda request=request: api.call(*request))
        for method, url in [("POST", f"{target}?fieldValidation=Ignore"), ("PATCH", f"{target}/{namespace}")]:
            body = manifest(kind, "new" if method == "POST" else namespace, valid_spec(kind)) | {"dryRun": True}
            assert 'unknown field dryRun"' in refusal(lambda request=(method, url, body): api.call(*request))
        assert api.call("GET", f"{target}/{namespace}")["spec"] == stored["spec"]
    finally:
        api.call("DELETE", f"{target}/{namespace}")


@pytest.mark.parametrize("verb", ["apply", "apply --server-side", "apply --validate=warn", "create --validate=false"])
def test_kubectl_fails_at_once_with_every_unknown_fields_name(verb, namespace):
    misspelt = policy("web", dryrun=True, namespaceSelector={}, budget={"maxperhour": 1})
    with pytest.raises(RuntimeError) as failure:
        api.kubectl("-n", namespace, *verb.split(), "-f-", stdin=json.dumps(misspelt))
    assert all(f"spec.{field}" in str(failure.value) for field in ("dryrun", "namespaceSelector", "budget.maxperhour"))
    assert not api.items("cpureaperpolicies", namespace)


@pytest.mark.parametrize("kind", KINDS)
def test_the_chart_names_the_field_at_every_level_with_no_api_server(kind):
    def render(spec):
        values = {"policies": {"shop": {"web": spec}}} if home(kind, "shop") else {"clusterPolicies": {"web": spec}}
        return api.run("helm", "template", MANIFESTS / "chart", "--values=-", stdin=json.dumps(values))

    assert ": valid" in cli("check", "-", stdin=render(valid_spec(kind)))
    for path, spec in misspellings(kind):
        with pytest.raises(RuntimeError, match=r"unknown field \S+\.web" + with_any_index(path.removeprefix("spec"))):
            render(spec)
    assert "dryrun" not in render(valid_spec(kind) | {"dryrun": None})


@pytest.mark.alone
def test_helm_stores_no_misspelt_policy_and_installs_the_admission_policy(no_crd, tmp_path):
    def helm(verb, field, *flags):
        settings = f"--set=nodeSelector.pool=none,clusterPolicies.all.{field}=true"
        api.run("helm", verb, "cpu-reaper", MANIFESTS / "chart", settings, *flags)

    try:
        with pytest.raises(RuntimeError, match=r"unknown field clusterPolicies\.all\.dryrun"):
            helm("install", "dryrun")
        helm("install", "dryRun")
        with pytest.raises(RuntimeError, match=r"unknown field clusterPolicies\.all\.dryrun"):
            helm("upgrade", "dryrun", "--server-side=false")
        assert api.get("clustercpureaperpolicies", "", "all")["spec"]["dryRun"]
        until("the admission policy", lambda: "cpu-reaper-policy-fields" in misspelling_refusal())
    finally:
        Helm(tmp_path).uninstall()


@pytest.mark.alone
def test_without_the_admission_policy_it_is_stored_and_does_nothing(no_crd, fleet):
    api.kubectl("apply", "-f", OUR_CRD)
    api.kubectl("wait", "--for=condition=Established", "-f", OUR_CRD)
    until("the admission policy to go", lambda: not misspelling_refusal())
    agent = fleet.node().agent
    web, other = fleet.deploy("web")[0], fleet.deploy("other")[0]
    paths = {}
    for kind, plural in KINDS.items():
        for path, spec in misspellings(kind):
            paths[name := f"misspelt-{len(paths)}"] = path
            api.create(plural, home(kind, fleet.name), manifest(kind, name, spec))

    def causes():
        found = {line["policy"].removeprefix("cluster/"): line["cause"] for line in agent.logs("invalid policy")}
        return found.keys() == paths.keys() and found

    for name, cause in until("the agent to refuse them all", causes).items():
        assert re.match(with_any_index(paths[name]) + ": unknown field", cause)

    # A dry run that is edited into a misspelt one stops, and does not begin to enforce.
    fleet.policy("hot", "web", dryRun=True)
    until("the dry run", lambda: agent.total("cpu_reaper_policy_valid", policy="hot"))
    fleet.edit(dryRun=None, dryrun=True)
    until("the edit", lambda: agent.logs("invalid policy", policy="hot"))
    fleet.policy("control", "other")
    fleet.hot.update([web["uid"], other["uid"]])
    fleet.removed(1)
    fleet.let_pass(2)
    assert fleet.removed(1) == [other["uid"]]

    # Under the admission policy, the stored one can still be labelled, corrected and deleted.
    install_crd(OUR_CRD)
    api.patch("cpureaperpolicies", fleet.name, "hot", {"metadata": {"labels": {"team": "shop"}}})
    assert "spec.dryrun" in refusal(lambda: fleet.edit(forSeconds=2))
    fleet.edit(dryRun=True, dryrun=None)
    fleet.held(web, "dry_run", event=False)
    api.delete("cpureaperpolicies", fleet.name, "misspelt-0")
