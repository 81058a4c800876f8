"""From a reap to a notification, through a real Prometheus and Alertmanager."""

import json

import pytest
from alertmanager import Alertmanager
from fleet import Fleet
from prometheus import Prometheus

from testbed import ROOT, until


@pytest.fixture
def shop():
    """The namespace that the manual's route names."""
    fleet = Fleet("shop")
    yield fleet
    fleet.close()


def test_each_reap_gives_its_team_one_notification_and_a_restart_gives_none(shop, fleet, tmp_path):
    node, other_node = shop.node(), fleet.node("--dry-run")
    for each in shop, fleet:
        each.policy(budget={"cooldownSeconds": 0, "maxCooldownSeconds": 0})
    first, second, third = shop.deploy("web", 3, node)
    (rehearsed,) = fleet.deploy("db", 1, other_node, kind="statefulsets")

    def scrape_the_agents():
        """Each start of an agent is a new instance, as a new pod of the DaemonSet is."""
        targets = [each.agent.url.removeprefix("http://") for each in (node, other_node)]
        (tmp_path / "draft").write_text(json.dumps([{"targets": targets}]))
        (tmp_path / "draft").rename(tmp_path / "targets.json")

    # Prometheus never sees this agent before its first reap.
    shop.hot.add(first["uid"])
    shop.removed(1)
    scrape_the_agents()
    job = {"job_name": "cpu-reaper", "honor_labels": True, "file_sd_configs": [{"files": ["targets.json"]}]}
    with Alertmanager(tmp_path) as alertmanager:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [job],
            "rule_files": [str(ROOT / "dashboards/alerts.yaml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
        }
        with Prometheus(tmp_path, config, "--rules.alert.resend-delay=1s") as prometheus:

            def notified(count):
                until(f"{count} notifications", lambda: len(alertmanager.notifications) >= count)

            notified(1)
            shop.hot.add(second["uid"])
            notified(2)
            fleet.hot.add(rehearsed["uid"])
            notified(3)
            fleet.hot.clear()
            for each in node, other_node:
                each.agent.kill()
                each.agent.start()
            scrape_the_agents()
            until("the old series to end", lambda: not prometheus.query("cpu_reaper_reap_timestamp_seconds"))
            # The new agent reports the same pod again, which must not notify again.
            fleet.hot.add(rehearsed["uid"])
            fleet.held(rehearsed, "dry_run", event=False)
            shop.hot.add(third["uid"])
            notified(4)
            assert len(prometheus.query('ALERTS{alertname="CpuReaperPodReaped", alertstate="firing"}')) == 4

    def told(path, body):
        (alert,) = body["alerts"]
        keys = "namespace", "workload", "pod", "diagnosis", "dry_run"
        return path, *map(alert["labels"].get, keys), alert["annotations"]["summary"]

    def reaped(pod):
        summary = "A pod of Deployment/web in shop was reaped (diagnosis: unknown)."
        return "/shop", "shop", "Deployment/web", pod["name"], "unknown", None, summary

    summary = f"Dry run: A pod of StatefulSet/db in {fleet.name} would have been reaped (diagnosis: unknown)."
    assert [told(*notification) for notification in alertmanager.notifications] == [
        reaped(first),
        reaped(second),
        ("/platform", fleet.name, "StatefulSet/db", "db-0", "unknown", "true", summary),
        reaped(third),
    ]
