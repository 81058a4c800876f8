"""replay -o html, in a real browser."""

import os
import pty
import re

import pytest
from browser import Browser
from recordings import Pod, policy, replay, report, save, unpack, zoo_policy
from series import CALM, PINNED, between

FOREVER = 10**9
# The width of a desktop and of a small phone, and that of A4 within its margins.
SIZES = [(1400, "screen"), (340, "screen"), (688, "print")]


@pytest.fixture(scope="module")
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a replay, and checks what must hold for any page. `pods` can be a recording's name."""

    def opened(pods, *flags, rules=None, **options):
        file = unpack(tmp_path, pods) if isinstance(pods, str) else save(tmp_path, pods, **options)
        done = replay(file, [rules or policy()], "-A", "-ohtml", *flags)
        assert done.returncode == 0, done.stderr
        (page := tmp_path / "page.html").write_text(done.stdout)
        assert page.stat().st_size < 5e6
        browser.open(page)
        for width, media in SIZES:
            browser.resize(width, media=media)
            # On a screen the YAML scrolls sideways.
            boxes = "section, article, table" + (", pre" if media == "print" else "")
            too_wide = f"""[document.documentElement, ...document.querySelectorAll('{boxes}')]
                .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.id || each.tagName)"""
            assert browser.evaluate(too_wide) == [], (width, media)
        browser.resize(1400, media="")
        requests = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
        assert [url for url in requests if url != "data:,"] == [page.as_uri()]
        assert not browser.seen("Log.entryAdded") and not browser.seen("Runtime.exceptionThrown")
        assert browser.texts("script, img, iframe, a:not([href^='#']), [onerror], [onload]") == []
        assert browser.each("nav a", "each.hash") == browser.each("section", "'#' + each.id")
        return file

    return opened


def test_the_page_opens_with_the_answer_and_charts_each_episode(show, browser):
    pods = [
        Pod("shop", "stuck", between(300, FOREVER), "Deployment/web"),
        Pod("blog", "spiky", between(400, 640), "StatefulSet/cache"),
        Pod("blog", "protected", between(500, FOREVER), facts={"ignore": {"set": True}}),
        Pod("blog", "calm", CALM),
    ]
    show(pods, "--sweep")
    assert browser.texts("h1") == ["2 pods in 2 workloads would have been reaped"]
    assert browser.texts(".figures b") == ["2", "1", "1", "4"]
    assert browser.texts(".lead") == ["In blog/StatefulSet/cache, shop/Deployment/web."]
    assert browser.texts(".advice h3") == ["Raise forSeconds from 60 to 330 (5 min 30 s)."]
    assert browser.evaluate("document.querySelector('.advice h3').getBoundingClientRect().bottom") < 900
    assert browser.texts(".episode h3") == ["spiky", "stuck", "protected"] and not browser.texts(".left-out")
    assert len(browser.texts("#sweep tbody tr")) == 3
    assert browser.each("section", "each.id") == ["suggestion", "sweep", "workloads", "notes", "episodes"]
    spiky, stuck, protected = browser.texts(".episode")
    assert "still hot after 25 min" in stuck and "by itself after 4 min" in spiky and "Held (ignored)" in protected
    assert browser.texts(".tag.caution") == ["Needless"] and browser.texts(".figures .caution") == ["1"]
    assert "limit 500m" in spiky and "threshold 450m" in spiky

    def line(colour):
        chart = "document.querySelectorAll('.episode')[0]"
        return browser.evaluate(f"""[...{chart}.querySelector('[stroke="{colour}"]').points].map(p => [p.x, p.y])""")

    use, limit, threshold, reap = map(line, ["#2563EB", "#1F2937", "#B45309", "#DC2626"])
    hot, floor = [x for x, y in use if abs(y - limit[0][1]) <= 1], reap[0][1]
    assert (reap[0][0] - hot[0]) / (hot[-1] - hot[0]) == pytest.approx(60 / 240, abs=0.02)
    shares = [(floor - y) / (floor - limit[0][1]) for y in (use[0][1], threshold[0][1], use[-1][1])]
    assert shares == pytest.approx([0.2, 0.9, 0.2], abs=0.01)
    assert 1 <= len(re.findall(rb"/Type /Page\b", browser.pdf())) <= 3


def test_a_page_with_no_episodes_says_what_was_looked_at(show, browser):
    show([Pod("shop", "calm", CALM)])
    assert browser.texts("h1") == ["No pod would have been reaped"] and not browser.texts("svg, table")
    show([Pod("shop", "calm", CALM)], seconds=30)
    assert browser.texts("h1") == ["No pod could be evaluated"] and not browser.texts(".advice")
    show([])
    assert browser.texts("h1") == ["No pod was selected"]


def test_the_headline_says_when_few_pods_were_evaluated_or_none_diagnosed(show, browser):
    brief = [Pod("shop", f"brief-{at}", CALM, goes_at=20) for at in range(99)]
    show([Pod("shop", "calm", CALM), *brief], seconds=120)
    assert browser.texts("h1") == ["Only 1 of 100 pods could be evaluated, with no reaps"]
    assert "99 pods" in browser.texts("#answer .warning")[0]
    show([Pod("shop", "hot", PINNED)], "--sweep", rules=policy(onlyIfStuck=True))
    assert browser.texts("h1") == ["Up to 1 pod would have been reaped, if found stuck"]
    assert browser.texts("#sweep td")[1] == "0 to 1"


def test_reaps_have_charts_however_many_holds_there_are_and_rows_lead_to_them(show, browser):
    held = [Pod("blog", f"held-{at}", PINNED, facts={"ignore": {"set": True}}) for at in range(1000)]
    reaped = [Pod("shop", f"web-{at}", between(at * 120, FOREVER), "Deployment/web") for at in range(5)]
    show(held + reaped, seconds=720, every=60)
    assert browser.texts(".episode h3")[:6] == [*(pod.name for pod in reaped), "held-0"]
    assert "charts are" in browser.texts("#episodes .left-out")[0]
    links = browser.each("#workloads a", "[each.textContent, document.querySelector(each.hash + ' p').textContent]")
    assert len(links) > 200 and all(card.startswith(f"{row} ") for row, card in links)
    for width in 1400, 340:
        browser.resize(width)
        browser.evaluate("document.querySelectorAll('#workloads tr')[100].scrollIntoView()")
        assert browser.each("#workloads thead", "Math.round(each.getBoundingClientRect().top)") == [0]


def test_the_page_can_be_read_on_a_phone_on_paper_and_in_the_dark(show, browser):
    pods = [Pod("shop", f"web-{at}", between(60, FOREVER), "Deployment/web") for at in range(2)]
    rules = policy(thresholdPercent=200, thresholdCpu="450m", budget={"maxPerHour": 1, "cooldownSeconds": 90})
    show(pods, "--sweep-threshold=90", "--sweep-for=" + ",".join(f"{at}m10s" for at in range(1, 41)), rules=rules)
    assert len(browser.texts("#sweep td")) == 50
    words = " ".join(browser.texts("main > * > :not(.advice), .advice > div"))
    assert "hourly budget" in words and not re.findall(r"[a-z]_[a-z]|\dm\d", words)
    assert set(re.findall(r"(\d+)m\b", words)) <= {"0", "200", "400", "450", "500", "600", "1000"}

    for width in 340, 400, 770:
        browser.resize(width)
        size = "parseFloat(getComputedStyle(each).fontSize) * each.getScreenCTM().a"
        assert min(browser.each("svg text", size)) >= 12, width
        box, around = "each.getBoundingClientRect()", "each.closest('svg').getBoundingClientRect()"
        assert all(browser.each("svg text", f"{box}.left >= {around}.left && {box}.right <= {around}.right")), width

    def brightness(selector, part):
        colours = browser.each(selector, f"getComputedStyle(each).{part}")
        return [sum(map(int, re.findall(r"\d+", colour)[:3])) / 3 for colour in colours]

    browser.resize(1400, theme="dark")
    assert max(brightness("body, .episode, table", "backgroundColor")) < 50
    assert min(brightness("h1, p, td", "color") + brightness("svg text", "fill")) > 140


def test_thousands_of_episodes_fit_and_the_page_says_what_is_left_out(show, browser):
    pods = [Pod(f"team-{at % 100}", f"app-{at}", between(60, 180 + at % 2 * 900)) for at in range(2000)]
    show(pods, seconds=1200, every=60)
    assert browser.texts("h1") == ["2000 pods in 2000 workloads would have been reaped"]
    charts, notices = len(browser.texts("svg")), " ".join(browser.texts(".left-out"))
    assert charts > 200 and f"{2000 - charts} of 2000 charts" in notices
    assert "Workloads left out: 1500" in notices
    assert browser.texts("pre")[0].count("for-seconds") == 1000


def test_names_stay_text(show, browser):
    markup = "</h3></svg><script>alert(1)</script><img src=x onerror=alert(1)>&amp;\"'{{ 7*7 }}"
    pods = [
        Pod(markup, markup, between(100, 1200), f"Deployment/{markup}"),
        Pod("shop", "a\u202eb\x1b[2J", between(200, FOREVER), facts={"ignore": {"unreadable": markup}}),
        Pod("n" * 63, "p" * 253, between(300, FOREVER), f"Deployment/{'w' * 253}"),
    ]
    show(pods, rules=policy("p" * 253))
    assert browser.texts(".episode h3") == [markup, "p" * 253, r"a\u{202e}b\u{1b}[2J"]
    for place in ".lead", "pre", "#workloads":
        assert f"{markup}/Deployment/{markup}" in browser.texts(place)[0]


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(tmp_path):
    file = save(tmp_path, [Pod("shop", "calm", CALM)])
    assert replay(file, [policy()], "-A", "-ohtml").stderr == ""
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        assert replay(file, [policy()], "-A", "-ohtml", stderr=stderr).stdout.startswith("<!doctype html>")
        # So that there is something to read, whatever the replay wrote.
        os.write(terminal, b".")
        assert b"reading the recording: 100%" in shown.read(4096)


def test_a_finished_job_and_a_held_pod_are_called_what_they_are(show, browser):
    job = Pod("shop", "backup", between(100, FOREVER), "Job/backup", goes_at=250)
    show([job, Pod("shop", "protected", between(100, 600), facts={"ignore": {"set": True}})])
    assert "finished its work after 2 min 30 s" in browser.texts(".episode")[0]
    assert browser.texts(".figures li")[2] == "1 more would have been held by a guard"


def test_a_policy_for_every_namespace_is_named_in_words(show, browser):
    show([Pod("shop", "hot", PINNED)], seconds=120)
    assert all("p in every namespace" in browser.texts(place)[0] for place in ("#answer", ".advice"))


def test_no_line_of_the_yaml_wraps_on_a_phone(show, browser):
    show([Pod("shop", "spiky", between(100, 300))], seconds=600)

    def height(width):
        browser.resize(width)
        return browser.each("pre", "each.scrollHeight")

    assert height(340) == height(760)


def test_a_pod_on_a_full_node_has_its_threshold_and_a_line_for_what_it_waited_for(show, browser):
    show("starved", rules=zoo_policy(onlyIfStuck=True))
    cards = browser.texts(".episode")
    assert not [card for card in cards if "threshold 0m" in card or re.search(r"(for|after) 0 s", card)]
    has_line = browser.each(".episode", """each.querySelector('[stroke="#0F766E"]') != null""")
    assert has_line == ["on a full node" in card for card in cards] and sum(has_line) >= 6


def test_a_held_runaway_is_shown_after_earlier_spikes_of_the_same_pod(show, browser):
    def load(second):
        hot = [range(100, 200), range(400, 490), range(700, 850), range(1000, 1080), range(1800, FOREVER)]
        return 1 if any(second in each for each in hot) else 0.2

    file = show([Pod("shop", "db", load, facts={"ignore": {"set": True}})], seconds=9000, every=10)
    assert browser.texts(".episode strong") == [
        "Left alone, it was still hot after 2 h, when its samples end.",
        "Left alone, it calmed down by itself after 2 min 30 s.",
        "Left alone, it calmed down by itself after 1 min 40 s.",
    ]
    text = replay(file, [policy()], "-A").stdout
    assert "0 reaps and 1 hold." in text and text.count("another hold: ignored") == 2


@pytest.mark.parametrize(
    ("spec", "warning"),
    [
        ({"thresholdPercent": 500}, "can stay at 500%."),
        ({"thresholdPercent": 500, "thresholdCpu": "900"}, "millicores are written as in 900m."),
        ({"budget": {"maxPerHour": 0}}, "budget.maxPerHour is 0, so it never reaps."),
    ],
)
def test_a_policy_that_may_never_reap_gets_the_warning_of_check(show, browser, spec, warning):
    file = show([Pod("shop", "stuck", PINNED)], rules=policy(**spec), seconds=300)
    assert browser.texts("h1") == ["No reaps, but a setting may prevent all reaps"]
    assert browser.texts("#answer .warning")[0].endswith(warning) and warning in browser.texts(".promise")[0]
    assert browser.texts(".advice h3")[0].startswith("Correct this policy")
    text = replay(file, [policy(**spec)], "-A", "--sweep").stdout
    assert text.count(warning) == 2 and "keep forSeconds" not in text


def verdict(finding):
    return finding["evidence"]["diagnosis"]["verdict"]


def test_the_top_of_the_page_counts_the_reaps_of_working_pods(show, browser):
    file = show("zoo-1", rules=zoo_policy())
    found = report(file, [zoo_policy()], "-A", "--sweep")
    working = sum(verdict(reap) == "working" for reap in found["reaps"])
    assert int(browser.texts(".figures b")[1]) == len(browser.texts(".tag.caution")) >= working > 0
    assert f"{working} working" in browser.texts(".lead")[1]
    assert "set onlyIfStuck: true" in browser.texts("#answer .warning")[0]
    (suggestion,) = found["suggestions"]
    assert f"found {suggestion['working']} of them working" in browser.texts(".promise")[0]


def test_suspects_are_named_at_the_top_and_not_called_undiagnosed(show, browser):
    rules = zoo_policy(onlyIfStuck=True)
    file = show("loops-inspected", rules=rules)
    found = report(file, [rules], "-A", "--sweep")
    suspects = found["podsSuspect"]
    assert suspects == found["suggestions"][0]["heldAsSuspects"] > 1
    assert [
        note
        for note in browser.texts("#answer .warning")
        if note.startswith(f"{suspects} pods") and "looked stuck" in note
    ]
    held = sum(verdict(hold) == "suspect" for hold in found["holds"])
    assert sum("suspect" in each for each in browser.texts(".reasons")) == held
    assert replay(file, [rules], "-A").stdout.count("  hold: suspect") == held


@pytest.mark.parametrize(
    ("name", "wanted", "heading", "cause"),
    [
        ("deployed-inspected", "stuck", "Stuck in", "Diagnosis: stuck, as "),
        ("loops-inspected", "suspect", "It runs in", "Held (suspect): "),
    ],
)
def test_a_card_leads_with_the_location_and_the_hold_and_has_the_stack(show, browser, name, wanted, heading, cause):
    rules = zoo_policy(onlyIfStuck=True)
    found = report(show(name, rules=rules), [rules], "-A")
    finding = next(each for each in found["reaps"] + found["holds"] if verdict(each) == wanted)
    card = f".episode:nth-child({browser.texts('.episode h3').index(finding['pod']) + 1})"
    stack = finding["evidence"]["diagnosis"]["stack"]
    assert browser.texts(f"{card} .location") == [f"{heading} {stack['location']}"]
    assert browser.texts(f"{card} .cause")[0].startswith(cause)
    assert browser.texts(f"{card} .stack li") == stack["frames"]
    assert browser.each(f"{card} :is(.location, .cause, .chart)", "each.className") == ["location", "cause", "chart"]
    assert browser.texts(f"{card} .next") == ([f"What to do: {finding['advice']}"] if wanted == "suspect" else [])
    is_suspect = ["Held (suspect)" in each for each in browser.texts(".episode:has(.hold)")]
    assert is_suspect == sorted(is_suspect, reverse=True)
    assert "What to do: Wait." not in browser.texts(".next")


@pytest.mark.parametrize("millicores", [8, 12_000, 128_000])
def test_axis_labels_are_whole_for_any_limit(show, browser, monkeypatch, millicores):
    monkeypatch.setattr("recordings.LIMIT_MILLICORES", millicores)
    show([Pod("shop", "hot", PINNED)], seconds=300)
    assert f"limit {millicores}m" in browser.texts("svg")[0]
    box, around = "each.getBoundingClientRect()", "each.closest('svg').getBoundingClientRect()"
    for width, media in SIZES:
        browser.resize(width, media=media)
        assert all(browser.each("svg text", f"{box}.left >= {around}.left && {box}.right <= {around}.right")), width


@pytest.mark.parametrize(("scope", "subject"), [("Pod", "the pod"), ("Container", "container app")])
def test_a_chart_says_whose_use_it_shows(show, browser, scope, subject):
    show([Pod("shop", "hot", PINNED)], rules=policy(scope=scope), seconds=300)
    assert browser.texts(".caption") == [f"Blue is the CPU use of {subject}."]
    assert f"{subject.capitalize()} used 500m" in browser.texts(".episode")[0]


def test_a_reaped_spike_tells_of_a_longer_episode_that_followed(show, browser):
    show([Pod("shop", "db", lambda second: 1 if 100 <= second < 200 or second >= 600 else 0.2)])
    assert browser.texts(".episode strong") == [
        "Left alone, it calmed down by itself after 1 min 40 s. Later the same pod was hot for 20 min."
    ]
