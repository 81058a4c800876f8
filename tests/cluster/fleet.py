"""Real agents with the real RBAC on the real API server, each on a fake node."""

from datetime import UTC, datetime

from kubelet import Kubelet
from proxy import Proxy
from support import cli, events, grant, kubeconfig

from testbed import STATE, api, objects, until
from testbed.agent import Agent

SAMPLES_PER_SECOND = 4


class Node:
    def __init__(self, fleet, proxied, flags, options):
        self.name = f"{fleet.name}-n{len(fleet.nodes)}"
        self.folder = STATE / self.name
        root = fleet.kubelet.roots[self.name] = self.folder / "cgroup"
        root.mkdir(parents=True)
        (root / "cgroup.controllers").write_text("cpu\n")
        node = api.create("nodes", "", {"metadata": {"name": self.name}, "spec": {"unschedulable": True}})
        self.proxy = Proxy() if proxied else None
        token = api.token(fleet.home, "cpu-reaper", node)
        config = kubeconfig(self.folder / "kube.conf", token, proxied and self.proxy.url)
        flags = [f"--cgroup-root={root}", f"--sample-interval={1000 // SAMPLES_PER_SECOND}ms", *flags]
        self.agent = Agent(
            self.name, f"--namespace={fleet.home}", *flags, NODE_NAME=self.name, KUBECONFIG=config, **options
        )


class Fleet:
    def __init__(self, name, beside=None, exists=False):
        """Pods are in the namespace `name`, and Leases in `home`. `beside` is a fleet whose nodes it shares."""
        self.name, self.home, self.owns_nodes = name, beside.home if beside else f"{name}-agents", not beside
        if not exists:
            api.create_namespace(name)
        self.kubelet = Kubelet(name)
        self.hot, self.removals = self.kubelet.hot, self.kubelet.removals
        self.nodes = beside.nodes if beside else []
        if beside:
            self.kubelet.roots = beside.kubelet.roots
        else:
            grant(self.home)

    def node(self, *flags, proxied=False, ready=True, **options):
        self.nodes.append(node := Node(self, proxied, flags, options))
        if ready:
            until("the agent to be ready", node.agent.is_ready, every=0.05)
        return node

    def policy(self, name="hot", *apps, **spec):
        selector = {"podSelector": objects.apps(*apps)} if apps else {}
        quick = {"forSeconds": 1, "checkIntervalSeconds": 1}
        api.create("cpureaperpolicies", self.name, objects.policy(name, **quick | selector | spec))

    def edit(self, name="hot", **spec):
        api.patch("cpureaperpolicies", self.name, name, {"spec": spec})

    def status(self, name="hot"):
        return api.get("cpureaperpolicies", self.name, name).get("status", {})

    def template(self, app, node=None, **spec):
        return objects.pod(app, schedulerName="none", nodeName=node and node.name, **spec)

    def pod(self, app, node=None, **spec):
        api.create("pods", self.name, self.template(app, node, **spec))
        return self.running(app, 1)[0]

    def deploy(self, app, replicas=1, node=None, kind="deployments", **spec):
        api.create(kind, self.name, objects.controller(self.template(app, node, **spec), replicas))
        return self.running(app, replicas)

    def running(self, app, count):
        """Waits for that many, and gives their metadata, with the node."""

        def found():
            pods = [
                pod["metadata"] | {"node": pod["spec"]["nodeName"]}
                for pod in list(self.kubelet.pods.values())
                if pod["metadata"].get("labels", {}).get("app") == app and pod["status"]["phase"] == "Running"
            ]
            return len(pods) == count and pods

        return until(f"{count} pods of {app}", found, every=0.05)

    def backdate(self, pod):
        """As if its container had been running for years."""
        statuses = api.get("pods", self.name, pod["name"])["status"]["containerStatuses"]
        statuses[0]["state"]["running"]["startedAt"] = "2020-01-01T00:00:00Z"
        api.patch("pods", self.name, f"{pod['name']}/status", {"status": {"containerStatuses": statuses}})

    def set_ready(self, pod, ready):
        now = datetime.now(UTC).strftime("%FT%TZ")
        status = {"conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}]}
        api.patch("pods", self.name, f"{pod['name']}/status", {"status": status})

    def agent_of(self, pod):
        return next(node.agent for node in self.nodes if node.name == pod["node"])

    def logs(self, message, **fields):
        return [line for node in self.nodes for line in node.agent.logs(message, **fields)]

    def removed(self, count, seconds=60):
        """Waits for that many removals, and gives the UIDs of all."""
        until(f"{count} removals", lambda: len(self.removals) >= count, seconds, every=0.05)
        return [removal.uid for removal in self.removals]

    def let_pass(self, seconds):
        """Waits until the agents have judged that much more."""
        self.nodes[-1].agent.wait_samples(seconds * SAMPLES_PER_SECOND)

    def held(self, pod, reason, event=True):
        """Waits for the hold, and checks that metrics, log, `explain` and Events all tell of it."""
        agent, name = self.agent_of(pod), pod["name"]
        until(f"{name} to be held ({reason})", lambda: agent.total("cpu_reaper_held", pod=name, reason=reason))
        story = cli("explain", name, "--url", agent.url)
        assert f"held ({reason})" in story and "Advice:" in story
        if event:
            assert agent.logs("held", pod=name, reason=reason)
            until("its Event", lambda: any(f"{name} ({reason})" in e["message"] for e in events(self.name, "ReapHeld")))
        return story

    def pause(self):
        api.kubectl("-n", self.home, "create", "configmap", "cpu-reaper-pause")

    def resume(self):
        api.kubectl("-n", self.home, "delete", "configmap", "cpu-reaper-pause")

    def leases(self):
        return [lease["metadata"] for lease in api.items("leases", self.home)]

    def close(self):
        died = [node.name for node in self.nodes if node.agent.process.poll() is not None]
        self.kubelet.close()
        nodes = self.nodes if self.owns_nodes else []
        for node in nodes:
            node.agent.kill()
            if node.proxy:
                node.proxy.close()
        for kind in "deployments", "statefulsets", "cronjobs", "pods":
            api.delete(kind, self.name, gracePeriodSeconds=0)
        for node in nodes:
            api.delete("nodes", "", node.name)
        assert not died
