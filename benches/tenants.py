"""What one namespace's administrator can do to an agent, to the API server and to other namespaces."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.parse
from collections import Counter

from testbed import AGENT, STATE, Json, api, until
from testbed.agent import Agent, fetch
from testbed.daemon_set import agent_pid
from testbed.objects import apps, pod, policy

from . import node, scale
from .bare_node import ANY_WORK_IS_HOT, TINY_REQUEST, BareNode, arrival, in_parallel
from .meter import cpu_seconds, memory, millicores, show

PODS = 110
MOST_MIB = 64
HOT = ANY_WORK_IS_HOT | {"forSeconds": 2}


def show_peak(what: str, pid: int) -> None:
    show(f"{what}: peak resident", memory(pid, "VmHWM"), "MiB", MOST_MIB)


def read_state(what: str, agent: Agent) -> None:
    status, body = fetch(f"{agent.url}/v1/state")
    if status != 200:
        raise RuntimeError(f"/v1/state answered {status}: {body!r}")
    show_peak(f"{what}, one /v1/state of {len(body) / 2**20:.1f} MiB", agent.process.pid)
    address = urllib.parse.urlsplit(agent.url)
    with contextlib.ExitStack() as readers:
        for _ in range(120):
            reader = readers.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect((address.hostname, address.port))
            reader.sendall(b"GET /v1/state HTTP/1.1\r\nHost: agent\r\n\r\n")
            # Over several samples, so that they cannot all share one answer.
            time.sleep(0.05)
        time.sleep(2)
        show_peak("and 120 readers who never read", agent.process.pid)


def huge_policy(number: int) -> Json:
    return policy(f"huge-{number}", podSelector=apps(*["a"] * 300_000))


def files() -> None:
    """With `run --from` and `check`."""
    with scale.workers(PODS, TINY_REQUEST) as pods:
        costly = ANY_WORK_IS_HOT | {"scope": "Container", "thresholdCpu": "1m", "suspend": True}
        day = [policy(f"p{n}", **costly, forSeconds=86_400, checkIntervalSeconds=1000 + 100 * n) for n in range(100)]
        with scale.agent_of("day", pods + day, "--sample-interval=10ms") as agent:
            # More than a pod's history holds.
            scale.wait_for_sample(agent, 3500)
            show_peak("100 policies of a day on hot pods", agent.process.pid)
        violated = [policy(f"p{n}", **costly, forSeconds=1 + n % 3) for n in range(1000)]
        with scale.agent_of("violated", pods + violated) as agent:
            read_state("1,000 violated policies", agent)
        with scale.agent_of("huge", pods + [huge_policy(number) for number in range(6)]) as agent:
            show_peak("six policies of 300,000 selector values", agent.process.pid)

    small_map = "apiVersion: v1\nkind: ConfigMap\ndata: {a: b}\n"
    listed = "- {a: b}\n"
    rule = json.dumps(policy("p"))
    for what, text in {
        "documents": f"{small_map}---\n" * (2**24 // len(f"{small_map}---\n")) + rule,
        "in one object": f"{rule}\n---\napiVersion: v1\nkind: Other\nspec:\n" + listed * (2**24 // len(listed)),
    }.items():
        (file := STATE / "small-maps.yaml").write_text(text)
        done = subprocess.run(["time", "--format=%M", AGENT, "check", file], capture_output=True, text=True)
        *said, peak = done.stderr.splitlines()
        outcome = f"refused ({said[0]})" if done.returncode else "accepted"
        show(f"check of 16 MiB of small maps, {what}: {outcome}", int(peak) / 1024, "MiB")
        file.unlink()


def selectors() -> None:
    """The DaemonSet itself, so that its memory limit applies."""

    def show_agent(what: str) -> None:
        time.sleep(5)
        show(f"{what}: restarts", api.items("pods", "cpu-reaper")[0]["status"]["containerStatuses"][0]["restartCount"],
             most=0)  # fmt: skip
        show_peak(what, agent_pid())

    api.create_namespace(namespace := "selectors")
    try:
        api.create("pods", namespace, pod("web"))
        api.kubectl("-n", namespace, "wait", "--for=condition=Ready", "pod/web")
        stored = 0
        for number in range(6):
            with contextlib.suppress(api.Refused):
                api.create("cpureaperpolicies", namespace, huge_policy(number))
                stored += 1
        show("policies of 300,000 selector values that the API server took", stored)
        show_agent("watched")
        node.replace_agent()
        show_agent("listed at the start")
    finally:
        api.delete("cpureaperpolicies", namespace)
        api.delete("pods", namespace)


def policies() -> None:
    """A fresh agent loads ever more policies, each of which selects all of its pods."""
    with BareNode("policies") as bare:
        namespace = bare.namespace("policies")
        bare.work(bare.deploy(namespace, {"web": PODS}))

        def create(number: int) -> None:
            api.create("cpureaperpolicies", namespace, policy(f"p{number}", **ANY_WORK_IS_HOT, forSeconds=86_400))

        cost: dict[int, float] = {}
        for count in 100, 300, 600, 1000:
            in_parallel(create, range(max(cost, default=0), count))
            agent = bare.agent()
            # A scrape is answered only once the policies have been matched.
            loaded = len(agent.series("cpu_reaper_policy_valid"))
            cost[count] = cpu_seconds(agent.process.pid)
            if loaded != count:
                raise RuntimeError(f"the agent shows {loaded} of {count} policies")
            show(f"loading {count:,} policies", cost[count], "CPU-seconds")
            if count < 1000:
                agent.kill()
        show("CPU for ten times the policies", cost[1000] / cost[100], most=11)
        agent.wait_samples(3)
        read_state("1,000 policies", agent)


def hold_all(namespace: str, numbers: range) -> None:
    """Adds policies under which every pod is held, as overloaded or as waiting for a replacement to be Ready."""
    for number in numbers:
        budget = {"maxHotPercent": 10} if number % 2 else {"cooldownSeconds": 1}
        api.create("cpureaperpolicies", namespace, policy(f"p{number}", **HOT, budget=budget))


def wait_for_holds(agent: Agent, namespace: str, policies: int) -> None:
    """Goes on after two minutes, so that an agent that is too slow still gives the other figures."""

    def all_held() -> bool:
        pods = {item["metadata"]["name"] for item in api.items("pods", namespace) if is_running(item)}
        holds = agent.series("cpu_reaper_held", namespace=namespace)
        return sum(labels["pod"] in pods for labels, _ in holds) >= len(pods) * policies

    try:
        until("every pod to be held", all_held, 120, every=2)
    except TimeoutError as error:
        print(f"  NOT REACHED: {error}", flush=True)


def wait_for_events(bare: BareNode, namespace: str) -> None:
    """Each hold gets one Event, and those of a namespace are paced."""

    def none_for_five_seconds() -> bool:
        return not any(f"/{namespace}/events" in entry["requestURI"] for entry in bare.requests(time.time() - 5))

    until("the holds' Events", none_for_five_seconds, 180, every=2)


def is_running(item: Json) -> bool:
    return item["status"]["phase"] == "Running" and "deletionTimestamp" not in item["metadata"]


def reap(bare: BareNode, namespace: str, uid: str) -> tuple[float, float]:
    """Turns a pod hot. Gives the seconds until its eviction, and from that until its Event."""

    def first(subject: str) -> float | None:
        path = f"/namespaces/{namespace}/"
        made = (entry for entry in bare.requests(began) if entry["verb"] == "create" and path in entry["requestURI"])
        return next((arrival(entry) for entry in made if subject in entry["requestURI"]), None)

    # At the same point between two samples each time, so that the times can be compared.
    time.sleep(1 - time.monotonic() % 1)
    began = time.time()
    (process,) = bare.work([uid])
    evicted = until("the eviction", lambda: first("/eviction"), 120, every=1)
    process.kill()
    return evicted - began, until("the Event", lambda: first("/events"), 180, every=1) - evicted


def refuse_events(namespace: str) -> None:
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["events"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    specs: dict[str, Json] = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
            "validations": [{"expression": "false", "reason": "Forbidden"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        item = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": namespace}}
        api.kubectl("create", "-f-", stdin=json.dumps(item | {"spec": spec}))


def behind_a_budget(bare: BareNode, replicas: int) -> None:
    namespace = bare.namespace(bare.name)
    bare.work(bare.deploy(namespace, {"web": replicas}))
    spec = {"selector": apps("web"), "maxUnavailable": 0}
    api.create("poddisruptionbudgets", namespace, {"metadata": {"name": "web"}, "spec": spec})
    api.create("cpureaperpolicies", namespace, policy("hot", **HOT))
    agent = bare.agent()
    until("the refusal", lambda: agent.series("cpu_reaper_held", reason="disruption_budget"))


def holds() -> None:
    """The agents behind disruption budgets are on nodes of their own, and are counted over the same minute."""
    with BareNode("holds") as bare, BareNode("budget-5") as few, BareNode("budget-20") as many:
        tenant, silenced, other = map(bare.namespace, ["held", "silenced", "other"])
        refuse_events(silenced)
        held = bare.deploy(tenant, {f"web{number}": 10 for number in range(PODS // 10)})
        unheard = bare.deploy(silenced, {f"web{number}": 1 for number in range(10)})
        runaways = bare.deploy(other, {f"web{number}": 1 for number in range(3)})
        api.create("cpureaperpolicies", other, policy("hot", **HOT))
        api.create("cpureaperpolicies", silenced, policy("hot", **HOT, dryRun=True))
        agent = bare.agent()
        agent.wait_samples(2)
        usual, _ = reap(bare, other, runaways.pop())
        show("a runaway is reaped, with no other load, after", usual, "s")

        bare.work(unheard)
        until("ten dry runs", lambda: len(agent.series("cpu_reaper_held", namespace=silenced)) == len(unheard))
        show("after ten refused Events, another namespace's is late by", reap(bare, other, runaways.pop())[1], "s", 2)

        bare.work(held)
        began = time.time()
        hold_all(tenant, range(10))
        behind_a_budget(few, 5)
        behind_a_budget(many, 20)
        minute = time.time()
        wait_for_holds(agent, tenant, 10)
        show(f"{PODS} pods under 10 policies: every hold is known after", time.time() - began, "s")
        wait_for_events(bare, tenant)
        known = time.time()
        show("and has its Event after", known - began, "s")
        cpu = millicores({"agent": agent.process.pid}, 30)["agent"]
        made = (entry for entry in bare.requests(known, known + 30) if f"/{silenced}/" not in entry["requestURI"])
        requests = Counter(entry["objectRef"]["resource"] for entry in made)
        show("in the next 30 s", requests.total() / 30, "requests a second", 1)
        for resource, count in requests.most_common():
            show(f"of them for {resource}", count / 30)
        show("CPU", cpu, "millicores")

        time.sleep(max(0, minute + 60 - time.time()))
        listed = {}
        for replicas, its_node in (5, few), (20, many):
            lists = (entry for entry in its_node.requests(minute, minute + 60) if entry["verb"] == "list")
            listed[replicas] = replicas * sum(entry["objectRef"]["resource"] == "pods" for entry in lists)
            show(f"{replicas} hot replicas behind a disruption budget", listed[replicas], "pods listed a minute")
        # One list more or less can fall within the minute.
        show("listed for four times the replicas", listed[20], most=4 * (listed[5] + 5))

        hold_all(tenant, range(10, 30))
        agent.wait_samples(5)
        late = reap(bare, other, runaways.pop())[0] - usual
        show("under 30 policies, another namespace's runaway is late by", late, "s", 2)
        show_peak("all along", agent.process.pid)
