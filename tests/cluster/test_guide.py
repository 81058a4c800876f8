"""What docs/getting-started.md tells a new user to do, and to expect."""

import re

import pytest
import yaml
from installs import HOME, MANIFESTS, Helm
from support import shell, shell_blocks

from testbed import ROOT, api

pytestmark = pytest.mark.ci

GUIDE = "docs/getting-started.md"


def values_blocks():
    return re.findall(r"```yaml\n(.*?)```", (ROOT / GUIDE).read_text(), re.DOTALL)


@pytest.mark.alone
def test_the_inspector_stays_on_through_the_guides_later_steps(no_crd, tmp_path):
    def follow(page, heading):
        lines = "".join(shell_blocks(page, heading)).splitlines()
        shell("\n".join(line for line in lines if line.startswith(("helm upgrade", "printf"))), tmp_path)
        containers = api.get("daemonsets", HOME, "cpu-reaper")["spec"]["template"]["spec"]["containers"]
        assert all(container["image"].startswith("testbed.invalid/cpu-reaper:") for container in containers)
        return len(containers), {item["metadata"]["name"] for item in api.items("clustercpureaperpolicies")}

    (tmp_path / "manifests").symlink_to(MANIFESTS)
    values = tmp_path / "values.yaml"
    dry_run, enforced = (text.replace("YOUR-REGISTRY", "testbed.invalid") for text in values_blocks())
    values.write_text("nodeSelector: {pool: none}\n" + dry_run)
    try:
        assert follow(GUIDE, "1. Install, with a dry run everywhere") == (1, {"stuck-pods"})
        assert follow("docs/inspector.md", "The inspector") == (2, {"stuck-pods"})
        values.write_text(values.read_text().replace(dry_run, dry_run + enforced))
        assert follow(GUIDE, "3. Enforce in a few namespaces") == (2, {"stuck-pods", "stuck-pods-enforced"})
        values.write_text(values.read_text().replace(enforced, ""))
        assert follow(GUIDE, "3. Enforce in a few namespaces") == (2, {"stuck-pods"})
    finally:
        Helm(tmp_path).uninstall()


def test_no_page_gives_a_setting_that_the_guides_next_upgrade_would_reset():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    assert [page.name for page in pages if re.search(r"--set[ =]", page.read_text())] == []


def test_the_guides_policy_spares_a_single_replica_only_while_it_is_ready(fleet):
    spare = yaml.safe_load(values_blocks()[0])["clusterPolicies"]["stuck-pods"]["spare"]
    fleet.node()
    fleet.policy(spare=spare)
    (pod,) = fleet.deploy("web")
    fleet.hot.add(pod["uid"])
    fleet.held(pod, "spared")
    fleet.set_ready(pod, False)
    assert fleet.removed(1) == [pod["uid"]]


def test_every_link_between_the_pages_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
