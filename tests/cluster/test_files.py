"""`check` and `kubectl apply`, side by side on the same files."""

import json
import subprocess

import pytest
import yaml

from testbed import AGENT, STATE

HEAD = "apiVersion: reaper.cpu.limit.check/v1alpha1\nkind: CpuReaperPolicy\n"
SERVICE = "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  labels: {%s}\nspec: {ports: [{port: 80}]}\n---\n"
OWNER = "apiVersion: v1, kind: ConfigMap, name: a, uid: b"


def indent(text):
    return "".join(f"  {line}\n" for line in text.splitlines())


def policy(spec="", metadata="name: web", selector="{}"):
    return f"{HEAD}metadata:\n{indent(metadata)}spec:\n  podSelector: {selector}\n{indent(spec)}"


def listed(*items):
    return "apiVersion: v1\nkind: List\nitems:\n" + "".join(f"-\n{indent(item)}" for item in items)


def percent(text):
    return policy(f"thresholdPercent: {text}")


def meta(text):
    return policy(metadata=f"name: web\n{text}")


def selecting(labels):
    return policy(selector=f"{{matchLabels: {{{labels}}}}}")


ACCEPTED = [
    *map(percent, ["0120", "0o120", "089", "0x50", "0b1010000", "1_20", "+80", "80.0", "8e1", "!!int '80'", "~", ""]),
    *(policy(f"thresholdCpu: {cpu}") for cpu in ["900m", "2", "1.5", ".5", "'0.25'", "1e0", "1500u", "900", "0.0001"]),
    *(policy(f"requireLimits: {word}") for word in ["yes", "No", "ON", "off", "y", "N", "TRUE"]),
    *map(selecting, ["a: 'on'", "a: 2026-01-01", "a: 1.2.3", "a: !!str 5", "'on': a", "8080: a", "a: ''"]),
    *map(meta, ["labels: {a: }", "labels:", "annotations: {A.b/C: 'any thing'}", "creationTimestamp: null"]),
    *map(meta, ["finalizers: [example.com/a]", f"ownerReferences: [{{{OWNER}}}]", "namespace: ''", "generateName: a-"]),
    *(policy(metadata=f"name: {name}") for name in ["web.v1-2", "'1'", "a" * 253]),
    policy("<<: {thresholdPercent: 0}\nthresholdPercent: 90"),
    policy("thresholdPercent: 90\n<<: {forSeconds: 5}"),
    policy("<<: [{thresholdPercent: 80}, {thresholdPercent: 70}]"),
    policy("thresholdPercent: 150\nthresholdPercent: 160"),
    policy("thresholdPercent: 150\n<<: {thresholdPercent: 160}"),
    policy("<<: {thresholdPercent: 150}\n<<: {thresholdPercent: 160}"),
    policy("<<: {thresholdPercent: 150, <<: {thresholdPercent: 160}}"),
    policy("thresholdPercent: 0\n<<: [{thresholdPercent: 150}, {thresholdPercent: 160}]"),
    listed(policy("thresholdPercent: 150\nthresholdPercent: 160")),
    *map(selecting, ["a: b, a: c", "on: a", "y: a", "010: a", "1.0: a"]),
    *map(selecting, ["commit: 48e7153", "48e7153: a"]),
    policy("containers:\n- &a {name: a, thresholdPercent: 150}\n- {<<: *a, name: b}"),
    policy("activeWindows: [{name: a, begin: 22:00, end: 06:00, days: [MONDAY]}]"),
    policy("budget:\ncontainers:"),
    *(meta(f"namespace: {name}").replace("kind: ", "kind: Cluster") for name in ["shop", "Not_valid"]),
    SERVICE % "a: b, a: b" + policy(),
    SERVICE % "a: b, <<: {a: c}, on: d" + policy(),
    SERVICE % "a: 12e4567" + policy(),
    listed(SERVICE.removesuffix("---\n") % "a: b, a: b", policy()),
    *map(policy, ["dryrun:", "budget: {maxperhour: }"]),
    ("\ufeff" + policy()).replace("\n", "\r\n"),
    policy().encode("utf-16"),
    json.dumps(yaml.safe_load(meta('annotations: {a: "\\x7f\\x9b"}')), ensure_ascii=False),
    ("# Größe\n" + policy()).encode("latin-1"),
]  # fmt: skip

# kubectl takes these, but what it makes of them is not what the reader would expect.
AMBIGUOUS = [
    selecting("a: "),
    *(policy(selector=selector) for selector in ["{app: }", "{matchLabel: }"]),
    policy() + "---\n" + percent("50"),
]

REFUSED = [
    *map(percent, ["0", "'90'", "90.5", "1:30", "1e30", ".inf", "true", "[90]"]),
    *(policy(f"thresholdCpu: {cpu}") for cpu in ["0", "0m", "'0.0'", "-1", "-1m", "0.0", "90%", "1 m", "''"]),
    *(policy(f"dryRun: {word}") for word in ["'true'", "1"]),
    *map(selecting, ["a: on", "a: 1", "a: 1.0", "a: 0755", "a: 1_000", "a: 1e3", "a: 089", "a: [b]", "~: a"]),
    selecting("commit: 1234e56"),
    *(policy(metadata=f"name: {name}") for name in ["Web_1", "Web", "-a", "a.", "a..b", "a.-b", "1", "a/b", "a" * 254]),
    *(meta(f"namespace: {name}") for name in ["Shop", "a.b", "a_b", "1", "a" * 64]),
    *(meta(f"labels: {{{label}}}") for label in ["a: b c", "a: -b", "a: 1", "a: no", f"a: {'b' * 64}", "a b: c"]),
    *(meta(f"labels: {{{key}: a}}") for key in ["a/b/c", "A.b/c", "a..b/c", "/a", "a/", "k" * 64]),
    *(meta(f"annotations: {{{entry}}}") for entry in ["a: 1", "a: true", "a b: c", "a: {b: c}", f"a: {'b' * 270_000}"]),
    *map(meta, ["labels: []", "finalizers: [a b]", "finalizers: a", "generateName: A_", "nmespace: a"]),
    *map(meta, ["ownerReferences: [{name: a}]", f"ownerReferences: [{{{OWNER}, controler: true}}]"]),
    meta(f"ownerReferences: [{{{OWNER}, controller: true}}, {{{OWNER}c, controller: true}}]"),
    policy(metadata="generateName: web-"),
    *map(policy, ["spare: [Job, Job]", "spare: [~]", "action: {Evict: {}}", "'<<': {dryRun: true}"]),
    *map(policy, ["containers: [~]", "activeWindows: [{name: a, begin: '24:00'}]"]),
    policy(selector="[]"),
    policy("namespaceSelector: {}"),
    policy() + "extra: 1\n",
]  # fmt: skip


def run(*command, stdin):
    return subprocess.run(command, input=stdin if isinstance(stdin, bytes) else stdin.encode(), capture_output=True)


def apply(text):
    return run("kubectl", f"--cache-dir={STATE}/kubectl", "apply", "--dry-run=server", "-ojson", "-f-", stdin=text)


def check(text):
    return run(AGENT, "check", "-", stdin=text)


def title(text):
    return repr(text).replace(repr(HEAD)[1:-1], "")[:140]


@pytest.mark.parametrize("text", ACCEPTED, ids=title)
def test_what_kubectl_accepts_means_the_same_to_check(text):
    applied, checked = apply(text), check(text)
    assert applied.returncode == checked.returncode == 0, (applied.stderr, checked.stderr)
    # The verdict's warnings give the threshold, requireLimits, and whether the selector is empty.
    assert checked.stdout == check(json.dumps(json.loads(applied.stdout))).stdout


@pytest.mark.parametrize("text", AMBIGUOUS, ids=title)
def test_what_kubectl_would_guess_at_is_refused_as_ambiguous(text):
    applied, checked = apply(text), check(text)
    assert applied.returncode == 0, applied.stderr
    assert checked.returncode == 1 and b"ambiguous" in checked.stderr, (checked.stdout, checked.stderr)


@pytest.mark.parametrize("text", REFUSED, ids=title)
def test_what_the_api_server_refuses_check_refuses(text):
    applied, checked = apply(text), check(text)
    assert applied.returncode == checked.returncode == 1, (applied.stdout, applied.stderr, checked.stdout)


@pytest.mark.parametrize("key", ["on", "y", "010", "0x10", "1.0", "1.50"])
def test_a_key_that_is_not_text_is_spelt_as_kubectl_sends_it(key):
    (sent,) = json.loads(apply(selecting(f"{key}: a")).stdout)["spec"]["podSelector"]["matchLabels"]
    assert f"matchLabels.{sent}: ".encode() in check(selecting(f"{key}: [a]")).stderr
