"""The one pod of the installed DaemonSet."""

from . import api
from .agent import fetch

HOME = "cpu-reaper"


def agent_pid() -> int:
    return int(api.run("pgrep", "--full", "^/cpu-reaper run"))


def inspector_pid() -> int:
    """A look has the same command line for a moment after it is forked."""
    return int(api.run("pgrep", "--oldest", "--full", "^/cpu-reaper-inspector serve"))


def agent_url() -> str:
    return f"http://{api.items('pods', HOME)[0]['status']['podIP']}:9479"


def page() -> str:
    return fetch(f"{agent_url()}/metrics")[1].decode()
