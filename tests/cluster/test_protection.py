"""The annotations ignore and for-seconds on a pod's workload."""

import time

import pytest
from support import grant_replace

from testbed import api, until

IGNORE = "reaper.cpu.limit.check/ignore"
FOR_SECONDS = "reaper.cpu.limit.check/for-seconds"


def annotate(fleet, plural, name, key, value):
    api.patch(plural, fleet.name, name, {"metadata": {"annotations": {key: value}}})


def pod_of_cron_job(fleet, node):
    template = fleet.template("cron", node, restartPolicy="Never")
    job = {"template": {"metadata": {"labels": {"app": "cron"}}, "spec": template["spec"]}}
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": job}}
    api.create("cronjobs", fleet.name, {"metadata": {"name": "cron"}, "spec": spec})
    api.kubectl("-n", fleet.name, "create", "job", "cron-1", "--from=cronjob/cron")
    return fleet.running("cron", 1)[0]


@pytest.mark.ci
def test_an_ignored_workload_loses_no_pod_until_the_annotation_goes(fleet):
    node = fleet.node()
    (web,), (pinned,), (runaway,) = fleet.deploy("web"), fleet.deploy("pinned"), fleet.deploy("runaway")
    protected = [
        ("Deployment", "web", web),
        ("ReplicaSet", pinned["ownerReferences"][0]["name"], pinned),
        ("StatefulSet", "db", fleet.deploy("db", kind="statefulsets")[0]),
        ("CronJob", "cron", pod_of_cron_job(fleet, node)),
    ]
    for kind, name, _ in protected:
        annotate(fleet, f"{kind.lower()}s", name, IGNORE, "true")

    def is_copied():
        return (
            IGNORE in api.get("replicasets", fleet.name, web["ownerReferences"][0]["name"])["metadata"]["annotations"]
        )

    until("the Deployment controller to copy the annotation", is_copied)
    fleet.policy()
    fleet.hot.update([runaway["uid"], *(pod["uid"] for _, _, pod in protected)])
    for kind, name, pod in protected:
        assert f"{kind}/{name} has the annotation" in fleet.held(pod, "ignored")
    assert fleet.removed(1) == [runaway["uid"]]
    annotate(fleet, "deployments", "web", IGNORE, None)
    assert fleet.removed(2) == [runaway["uid"], web["uid"]] and is_copied()


def test_for_seconds_delays_the_reap_on_a_pod_and_on_its_deployment(fleet):
    fleet.node()
    (web,), own = fleet.deploy("web"), fleet.pod("own", annotations={FOR_SECONDS: "8"})
    annotate(fleet, "deployments", "web", FOR_SECONDS, "8")
    fleet.policy()
    began = time.time()
    fleet.hot.update([web["uid"], own["uid"]])
    assert "Deployment/web" in fleet.held(web, "for_seconds")
    assert set(fleet.removed(2)) == {web["uid"], own["uid"]}
    # The time for which a pod has been hot is rounded to the second, and counts from the start of a sample.
    assert all(removal.time >= began + 7 for removal in fleet.removals)


def test_an_annotation_on_the_deployment_undoes_a_swap(fleet):
    grant_replace(fleet.home)
    fleet.node()
    (old,) = fleet.deploy("web")
    fleet.kubelet.unready.add("web")
    fleet.policy(action="Replace")
    fleet.hot.add(old["uid"])
    (new,) = (pod for pod in fleet.running("web", 2) if pod["uid"] != old["uid"])
    annotate(fleet, "deployments", "web", IGNORE, "true")
    assert "Deployment/web" in until("the undoing", lambda: fleet.logs("undid the swap"))[0]["detail"]
    assert fleet.removed(1) == [new["uid"]]


def test_a_replacement_that_warms_up_within_its_deployments_for_seconds_is_in_no_kill_loop(fleet):
    fleet.node()
    (first,) = fleet.deploy("web")
    fleet.policy(budget={"cooldownSeconds": 60})
    fleet.hot.add(first["uid"])
    assert fleet.removed(1) == [first["uid"]]
    api.kubectl("-n", fleet.name, "annotate", "deployment/web", f"{FOR_SECONDS}=600")
    (second,) = until("its replacement", lambda: [it for it in fleet.running("web", 1) if it["uid"] != first["uid"]])
    fleet.hot.add(second["uid"])
    fleet.held(second, "for_seconds")
    assert not fleet.logs("held", reason="kill_loop")
