"""replay -o html, in a real browser."""

import os
import pty
import re

import pytest
from browser import Browser
from recordings import Pod, policy, replay, save
from series import CALM, between

FOREVER = 10**9
# The width of a desktop and of a small phone, and that of A4 within its margins.
SIZES = [(1400, "screen"), (340, "screen"), (688, "print")]


@pytest.fixture(scope="module")
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a replay, and checks what must hold for any page."""

    def opened(pods, *flags, rules=None, **options):
        done = replay(save(tmp_path, pods, **options), [rules or policy()], "-A", "-ohtml", *flags)
        assert done.returncode == 0, done.stderr
        (page := tmp_path / "page.html").write_text(done.stdout)
        assert page.stat().st_size < 5e6
        browser.open(page)
        for width, media in SIZES:
            browser.resize(width, media=media)
            too_wide = """[document.documentElement, ...document.querySelectorAll('section, article, table, pre')]
                .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.id || each.tagName)"""
            assert browser.evaluate(too_wide) == [], (width, media)
        browser.resize(1400, media="")
        requests = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
        assert [url for url in requests if url != "data:,"] == [page.as_uri()]
        assert not browser.seen("Log.entryAdded") and not browser.seen("Runtime.exceptionThrown")
        assert browser.texts("script, img, iframe, a, [onerror], [onload]") == []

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
    assert browser.texts(".advice h3") == ["Raise forSeconds from 60 to 330 (5m30s)."]
    assert browser.evaluate("document.querySelector('.advice h3').getBoundingClientRect().bottom") < 900
    assert browser.texts(".episode h3") == ["stuck", "spiky", "protected"] and not browser.texts(".left-out")
    assert len(browser.texts("#sweep tbody tr")) == 3
    stuck, spiky, protected = browser.texts(".episode")
    assert "still hot after 25m" in stuck and "by itself after 4m" in spiky and "Held as ignored" in protected
    assert "limit 500m" in spiky and "threshold 450m" in spiky

    def line(colour):
        chart = "document.querySelectorAll('.episode')[1]"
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
