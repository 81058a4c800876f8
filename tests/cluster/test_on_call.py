"""What the person on call is told, with a dry run and an enforced policy on the same pods, as in the guide."""

import json

import pytest
from installs import metrics_page
from support import cli, events, running

from testbed import api, until
from testbed.agent import series
from testbed.objects import container, controller, pod, policy
from testbed.zoo import programs
from testbed.zoo.clients import after, keep_alive, once, together, while_asked
from testbed.zoo.deployed import PROBE, PROBES, USUAL

pytestmark = pytest.mark.alone

SHOP = """
function validateEmail(text) {
  return /^(\\w+\\s?)+$/.test(text);
}
require("http").createServer((request, response) => {
  response.end(String(validateEmail(request.url === "/hang" ? "a".repeat(60) + "!" : "a")));
}).listen(8080);
"""
BURSTS = "while :; do i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; sleep 2; done"


@pytest.mark.usefixtures("inspected")
def test_one_command_says_what_to_do_for_a_stuck_pod_a_suspect_a_restart_and_a_busy_pod(namespace):
    programs.build({"go-service"})
    (programs.BUILT / "shop.js").write_text(SHOP)
    service = programs.container("go-service") | PROBES
    probed = programs.container("any node /zoo/shop.js") | {"livenessProbe": PROBE | {"initialDelaySeconds": 20}}
    probed["resources"]["limits"]["cpu"] = "200m"
    workloads = {"stuck": service, "solver": service, "uneven": service, "probed": probed}
    for name, app in (workloads | {"bursts": container(BURSTS, "200m")}).items():
        template = pod(name, app, volumes=programs.VOLUMES)
        api.create("deployments", namespace, controller(template, 2 if name == "uneven" else 1))
    rules = {"onlyIfStuck": True, "thresholdPercent": 70, "forSeconds": 40}
    api.create("cpureaperpolicies", namespace, policy("dry", dryRun=True, **rules))
    api.create("cpureaperpolicies", namespace, policy("enforced", **rules))
    pods = {name: running(namespace, f"app={name}", 2 if name == "uneven" else 1)[0] for name in workloads}
    asked = {"stuck": once("/loop", 3), "solver": once("/solve"), "probed": once("/hang", 3)}
    asked["uneven"] = keep_alive("/slow", 1, 0, 30)

    def explained(name, words):
        text = until(
            f"{words!r} of {name}", lambda: words in (it := cli("explain", name, "-n", namespace)) and it, 150, 2
        )
        print(text)
        return text

    def watch():
        restarted = explained("probed", "restarted while hot in")
        assert "validateEmail (shop.js:3)" in restarted and "Raise the limit" not in restarted
        assert "stuck in main.paginate" in explained("deploy/stuck", "was reaped")
        assert "stuck-in=main.paginate" in explained("deploy/solver", "was a suspect")
        assert "main.hash" in explained("deploy/uneven", "The load is uneven")
        explained("deploy/bursts", "Short bursts are throttled")
        solver = pods["solver"]["metadata"]["name"]
        assert explained(solver, "Policy enforced").count("Stack:     main.paginate") == 1
        rows = [row.split() for row in cli("top", "-n", namespace).splitlines() if row.startswith(solver)]
        assert [(row[6], row[-1]) for row in rows] == [("enforced", "undiagnosed"), ("dry", "undiagnosed")]

    def clients(target):
        return together(USUAL, after(35, asked[target.pod.split("-")[0]]))(target)

    while_asked(pods.values(), {8080: clients}, watch)
    page = metrics_page()
    assert len(series(page, "cpu_reaper_reap_timestamp_seconds")) == 1
    assert series(page, "cpu_reaper_reap_timestamp_seconds", workload="Deployment/stuck", dry_run="false")
    assert series(page, "cpu_reaper_suspect_held", workload="Deployment/solver", policy="enforced")
    assert series(page, "cpu_reaper_restart_timestamp_seconds", location="validateEmail (shop.js:3)")
    restarts = {it["involvedObject"]["kind"]: it["message"] for it in events(namespace, "RestartedWhileHot")}
    assert restarts.keys() == {"Pod", "Deployment"} and "as when a liveness probe fails" in restarts["Pod"]
    report = json.loads(cli("explain", "deploy/probed", "-n", namespace, "-o", "json"))
    assert (report["restarts"], report["reaps"], report["dryRuns"], report["incidents"]) == (1, 0, 0, [])
    assert not api.get("cpureaperreports", namespace, "deployment-stuck")["status"]["restarts"]
    assert api.get("cpureaperreports", namespace, "deployment-solver")["status"]["suspects"] == 1
