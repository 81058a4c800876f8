"""The cases for servers of a few lines, in nine languages."""

from .case import CALM_SECONDS, HEAVY, NOBODY, PER_REQUEST, USUAL, Case, Ready, Truth, probed
from .clients import after, arrivals, flood, keep_alive, messages, once, together

BUSY, SILENT, STUCK, LOOPING, _ = Truth
# As many connections in both, and nearly as many answers.
SOME_SLOW = together(USUAL, keep_alive("/", 2, 1))
SOME_HEAVY = together(USUAL, keep_alive("/heavy", 2, 0, patience=30))
STICK = once("/stick")


def server(program: str, *more: str) -> list[Case]:
    """The three cases that every server has, and those of `more`."""
    # Java has twice the limit, and is faster.
    impatient = arrivals("/heavy", 24 if program == "java" else 8, patience=1)
    # These serve the flood from other threads. The others stop, or lose a worker process.
    beside_a_flood = LOOPING if program in ("java", "python", "go") else STUCK
    cases = {
        "flood": Case("", program, BUSY, flood),
        "heavy": Case("", program, BUSY, HEAVY),
        "stick": Case("", program, LOOPING if program == "c" else STUCK, STICK),
        "leak": Case("", program, STUCK, once("/leak")),
        "long-leak": Case("", program, STUCK, once("/leak"), watched_longer=60),
        "long-stick": Case("", program, STUCK, STICK, watched_longer=60),
        "collapse": Case("", program, BUSY, arrivals("/heavy", 40, 1), calm_goes_on=False),
        "spin": Case("", program, LOOPING, once("/spin")),
        "one-heavy-client": Case("", program, BUSY, keep_alive("/heavy", 1, 0, patience=30)),
        "clients-give-up": Case("", program, BUSY, impatient),
        "all-turn-heavy": Case("", program, BUSY, keep_alive("/heavy", 2, 0, patience=30), calm_goes_on=False),
        "some-turn-heavy": Case("", program, BUSY, SOME_HEAVY, calm=SOME_SLOW, calm_goes_on=False),
        "stick-per-request": Case("", program, STUCK, STICK, calm=PER_REQUEST),
        "stick-while-hot": Case("", program, beside_a_flood, together(flood, after(15, STICK)), delay=15),
        "stick-behind-proxy": Case("", program, STUCK, STICK, sidecar="proxy", port=8081),
        "heavy-behind-proxy": Case("", program, BUSY, HEAVY, sidecar="proxy", port=8081),
    }
    for name, case in cases.items():
        case.name = f"{program}-{name}"
    return [cases[name] for name in ("flood", "heavy", "stick", *more)]


def consumer(name: str, rate: float, cost: int) -> Case:
    return Case(name, "jobs consume", BUSY, NOBODY, calm=messages(CALM_SECONDS, rate, cost), ready=Ready.RUNS)


UNDER_STRAIN = "clients-give-up", "one-heavy-client", "all-turn-heavy"
LEAKING = together(USUAL, once("/forget"))
CASES = [
    *server("java", "leak", "long-leak", "clients-give-up", "one-heavy-client", "stick-while-hot"),
    *server("node", "clients-give-up", "all-turn-heavy", "stick-per-request", "stick-while-hot", "stick-behind-proxy"),
    *server("python", "collapse", "clients-give-up", "one-heavy-client", "stick-while-hot", "heavy-behind-proxy"),
    *server("go", "long-stick", "collapse", "clients-give-up", "stick-per-request", "stick-while-hot"),
    *server("c", "all-turn-heavy"),
    *server("ruby", "spin", *UNDER_STRAIN),
    *server("php", "stick-while-hot", *UNDER_STRAIN),
    *server("perl", "stick-per-request", *UNDER_STRAIN),
    *server("rust", "spin", "some-turn-heavy", *UNDER_STRAIN),
    Case("c-flood-behind-proxy", "c", BUSY, flood, sidecar="proxy", port=8081),
    Case("python-host-network", "python", BUSY, HEAVY, spec={"hostNetwork": True}),
    Case("jobs-slow-requests", "jobs threads", BUSY, keep_alive("/slow", 2, 0, patience=60), calm_goes_on=False),
    Case("jobs-leaked-socket-then-heavy", "jobs threads", BUSY, keep_alive("/heavy", 1, 0), calm=LEAKING),
    Case("jobs-traffic-stops", "jobs threads", SILENT, once("/batch"), calm_goes_on=False),
    Case("jobs-only-probes", "jobs one-thread", SILENT, once("/block"), calm=NOBODY, container=probed(1)),
    consumer("jobs-consumer-of-more", 400, 50_000),
    consumer("jobs-consumer-of-harder", 20, 10**7),
    Case("jobs-slow-warm-up", "jobs warm-up", SILENT, NOBODY, ready=Ready.RUNS, calm_seconds=0),
    Case("jobs-computation", "jobs compute", SILENT, NOBODY, calm=NOBODY, ready=Ready.RUNS, calm_seconds=0),
]
