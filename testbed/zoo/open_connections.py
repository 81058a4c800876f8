"""The cases whose request comes on a connection that was already open, as behind an ingress."""

from .case import CALM_SECONDS, NOBODY, Case, Truth
from .clients import Client, keep_alive, on_open_connection, once, together, turns_to

BUSY, SILENT, STUCK, *_ = Truth
ONE_HEAVY = keep_alive("/heavy", 1, 0, patience=30)
LEAK_AS_ONE_TURNS_HEAVY = together(turns_to(CALM_SECONDS, "/heavy"), on_open_connection(CALM_SECONDS, "/forget"))


def case(name: str, program: str, truth: Truth, path: str, delay: int = 0, hot: Client = NOBODY) -> Case:
    """`path` is asked for `delay` seconds after `hot` begins."""
    calm = together(keep_alive("/", 1, 0.2), on_open_connection(CALM_SECONDS + delay, path))
    return Case(name, program, truth, hot, calm=calm)


CASES = [
    *(case(f"{program}-stick", program, STUCK, "/stick") for program in ("python", "java", "go")),
    case("gunicorn-threads-loop", "gunicorn --threads=4 web", STUCK, "/loop"),
    case("puma-loop", "puma --threads=4:4", STUCK, "/loop"),
    case("jobs-leak-then-background-job", "jobs threads", SILENT, "/forget", -6, once("/batch")),
    case("jobs-background-job-then-leak", "jobs threads", SILENT, "/forget", 6, once("/batch")),
    case("jobs-leak-then-heavy", "jobs threads", BUSY, "/forget", -6, ONE_HEAVY),
    case("jobs-leak-and-heavy-at-once", "jobs threads", BUSY, "/forget", 0, ONE_HEAVY),
    Case("jobs-leak-as-one-turns-heavy", "jobs threads", BUSY, NOBODY, calm=LEAK_AS_ONE_TURNS_HEAVY),
    case("jobs-answers-and-computes", "jobs threads", SILENT, "/block"),
]
