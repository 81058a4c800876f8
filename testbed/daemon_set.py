"""The one pod of the installed DaemonSet."""

from . import Json, api
from .agent import metrics_of

HOME = "cpu-reaper"


def agent_pid() -> int:
    return int(api.run("pgrep", "--full", "^/cpu-reaper run"))


def inspector_pid() -> int:
    """A look has the same command line for a moment after it is forked."""
    return int(api.run("pgrep", "--oldest", "--full", "^/cpu-reaper-inspector serve"))


def url_of(pod: Json) -> str:
    return f"http://{pod['status']['podIP']}:9479"


def agent_url() -> str:
    """Does not wait for the pod to be Ready."""
    return url_of(api.items("pods", HOME)[0])


def page() -> str:
    return metrics_of(agent_url())
