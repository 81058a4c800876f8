"""What a policy that gives only its selector leaves alone, under the real kubelet."""

import pytest
import yaml
from installs import MANIFESTS
from support import cli, is_alive

from testbed import api, until
from testbed.objects import BUSY, container, controller, pod, steady

pytestmark = pytest.mark.alone


def test_the_minimal_example_reaps_a_runaway_and_nothing_that_is_starting_working_or_protected(namespace, agent):
    example = yaml.safe_load((MANIFESTS / "examples/minimal.yaml").read_text())
    assert example["spec"].keys() == {"podSelector"}
    # Only the time is shortened, and the threshold lowered for a test machine that is short of CPU.
    example["spec"] |= {"forSeconds": 3, "thresholdPercent": 50}
    stored = api.create("cpureaperpolicies", namespace, example)["spec"]
    assert stored["requireLimits"] and "spare" not in stored

    def web(name, *containers, **options):
        made = pod(name, *containers, **options)
        made["metadata"]["labels"] = {"app": "web"}
        return made

    busy = container(BUSY, "30m")
    never_started = {"startupProbe": {"tcpSocket": {"port": 1}, "failureThreshold": 1000}}
    no_image = container(name="other") | {"image": "testbed.invalid/missing:1", "imagePullPolicy": "Never"}
    starting = [
        web("init", initContainers=[busy | {"name": "setup"}]),
        web("probed", busy | never_started),
        web("pending", busy, no_image),
    ]
    protected = {
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    }
    annotated = [web(f"marked{index}", busy, annotations=dict([pair])) for index, pair in enumerate(protected.items())]
    over_request = web("bursting", container(steady(20), "") | {"resources": {"requests": {"cpu": "5m"}}})
    bystanders = [api.create("pods", namespace, made) for made in [*starting, *annotated, over_request]]
    template = controller(web("job", busy, restartPolicy="Never"))["spec"]["template"]
    api.create("jobs", namespace, {"metadata": {"name": "job"}, "spec": {"template": template}})

    def holds():
        return {(line["reason"], line["detail"]) for line in agent.logs("held", namespace=namespace)}

    until("three holds", lambda: len(holds()) == 3)
    assert holds() == {("spared", "the policy has no spare list, so it spares Job pods")} | {
        ("ignored", f'it has the annotation {key}: "{value}"') for key, value in protected.items()
    }
    for made in starting:
        name = made["metadata"]["name"]
        until(name, lambda name=name: agent.total("cpu_reaper_container_cpu_throttled_periods_total", pod=name) > 30)
        assert "a startup probe has yet to pass" in cli("explain", name, "-n", namespace, "--url", agent.url)

    api.create("pods", namespace, web("runaway", busy))
    until("the reap", lambda: agent.logs("reaped"))
    assert [line["pod"] for line in agent.logs("reaped")] == ["runaway"] and all(map(is_alive, bystanders))
    api.delete("jobs", namespace, propagationPolicy="Background")
