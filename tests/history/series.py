"""Makes the series that cAdvisor and kube-state-metrics give for pods. Times are seconds from the history's start."""

import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

SPAN = 1800
USAGE = "container_cpu_usage_seconds_total"
CORES = 0.5


class Series(NamedTuple):
    name: str
    labels: dict
    points: dict


def steady(share):
    return lambda _: share


def between(start, end, share=1, otherwise=0.2):
    return lambda second: share if start <= second < end else otherwise


PINNED, CALM = steady(1), steady(0.2)


@dataclass
class Container:
    # The share of its limit, or else of CORES, that it wants in each second. From 1 on, a quota throttles it.
    load: Callable
    name: str = "app"
    limit: float | None = CORES
    request: float | None = 0.25
    enforced: bool = True
    init: bool = False
    id: str = ""
    # When cAdvisor has series for it.
    exported: range | None = None

    def cores(self, second):
        return min(self.load(second), 0.99) * self.limit if self.limit else self.load(second) * CORES


@dataclass
class Cluster:
    seed: int = 1
    scrape_interval: int = 30
    honor_timestamps: bool = True
    # The least and the most seconds between two of cAdvisor's readings.
    housekeeping: tuple = (10, 20)
    labels: dict = field(default_factory=dict)
    span: int = SPAN

    def pod(self, name, *containers, pod_limit=None, app=None, owner="StatefulSet"):
        chance = random.Random(f"{self.seed} {name}")
        uid = str(uuid.UUID(int=chance.getrandbits(128)))
        pod, home = {**self.labels, "namespace": "shop", "pod": name, "node": "node-1"}, f"/kubepods/pod{uid}"
        lives = [range(self.span) if each.exported is None else each.exported for each in containers]
        running = [(each, life) for each, life in zip(containers, lives, strict=True) if life]
        life = range(min(life.start for _, life in running), max(life.stop for _, life in running))
        limits = {each.name: each.limit if each.enforced else None for each, _ in running}.values()
        quota = pod_limit or (sum(limits) if all(limits) else None)

        def total(second):
            return sum(each.cores(second) for each, life in running if second in life) / (quota or CORES) / 0.99

        series = self.cgroup({**pod, "id": home}, Container(total, limit=quota), life, chance)
        pause = {**pod, "id": f"{home}/{'0' * 64}", "name": "0" * 64, "image": "pause"}
        series += self.cgroup(pause, Container(steady(0), limit=None, request=None), life, chance)
        for each, its_life in running:
            id = each.id or f"{chance.getrandbits(256):064x}"
            labels = {**pod, "container": each.name, "id": f"{home}/{id}", "name": id, "image": each.name}
            series += self.cgroup(labels, each, its_life, chance)

        pod, scrapes = {**pod, "job": "kube-state-metrics", "uid": uid}, self.scrapes(life)
        for each in {each.name: each for each in containers}.values():
            family = "kube_pod_init_container" if each.init else "kube_pod_container"
            labels = {**pod, "container": each.name, "resource": "cpu", "unit": "core"}
            for kind, cores in ("limits", None if pod_limit else each.limit), ("requests", each.request):
                series += [Series(f"{family}_resource_{kind}", labels, dict.fromkeys(scrapes, cores))] if cores else []
        controller = {**pod, "owner_kind": owner, "owner_name": name.rsplit("-", 1)[0]}
        series.append(Series("kube_pod_owner", controller, dict.fromkeys(scrapes, 1)))
        return [*series, Series("kube_pod_labels", {**pod, "label_app": app or name}, dict.fromkeys(scrapes, 1))]

    def scrapes(self, life):
        return [at for at in range(0, self.span, self.scrape_interval) if at in life]

    def counters(self, life, chance):
        """Gives a function from a rate to a counter's points. Each scrape gets cAdvisor's latest reading."""
        read, upcoming, read_at = life.start, life.start, {}
        for at in self.scrapes(life):
            while upcoming <= at:
                read, upcoming = upcoming, upcoming + chance.uniform(*self.housekeeping)
            read_at[at] = round(read, 3)

        def counter(rate, digits=0):
            rates = [rate(second) if second >= life.start else 0 for second in range(life.stop)]
            sums = list(accumulate(rates, initial=0.0))
            values = {
                at: round(sums[int(read)] + rates[int(read)] * (read % 1), digits) for at, read in read_at.items()
            }
            return {read_at[at] if self.honor_timestamps else at: value for at, value in values.items()}

        return counter

    def cgroup(self, labels, container, life, chance):
        labels, counter, load = {**labels, "job": "kubelet"}, self.counters(life, chance), container.load
        counters = {}
        gauges = {"period": 1e5, "shares": max(2, int((container.request or 0) * 1024))}
        if container.limit and container.enforced:
            gauges["quota"] = container.limit * 1e5
            counters["periods"] = counter(lambda second: 10 * (load(second) > 0))
            counters["throttled_periods"] = counter(lambda second: 10 * (load(second) >= 1))
            counters["throttled_seconds"] = counter(lambda second: 0.5 * (load(second) >= 1), 3)
        scrapes = self.scrapes(life)
        return [
            Series(USAGE, {**labels, "cpu": "total"}, counter(container.cores, 6)),
            *(Series(f"container_cpu_cfs_{key}_total", labels, points) for key, points in counters.items()),
            *(Series(f"container_spec_cpu_{key}", labels, dict.fromkeys(scrapes, x)) for key, x in gauges.items()),
        ]

    def pods(self, **loads):
        """One pod with one container for each keyword. `hot=PINNED` makes the pod hot-0."""
        as_container = {name: x if isinstance(x, Container) else Container(x) for name, x in loads.items()}
        return [each for name, container in as_container.items() for each in self.pod(f"{name}-0", container)]


def without(series, *prefixes):
    return [each for each in series if not each.name.startswith(prefixes)]


def as_kube_prometheus(series):
    """It drops these at the scrape, so limits are known from kube-state-metrics alone."""
    return without(series, "container_spec_", "container_cpu_cfs_throttled_seconds_total")


def relabel(series, change, prefix=""):
    """`change` gives a series' new labels, of which those that are None are dropped."""

    def changed(labels):
        return {key: value for key, value in (labels | change(labels)).items() if value is not None}

    return [each._replace(labels=changed(each.labels)) if each.name.startswith(prefix) else each for each in series]


def drop_labels(series, *names):
    return relabel(series, lambda _: dict.fromkeys(names))


def only_when(series, keep):
    return [each._replace(points={at: value for at, value in each.points.items() if keep(at)}) for each in series]
