"""Reaching a Prometheus that stands behind a login, a proxy, a rate limit or a query layer."""

import itertools
from base64 import b64encode
from unittest.mock import ANY
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from gateway import gateway, self_signed, tunnel
from series import CALM, PINNED, Cluster
from server import Server, reaped

PASSWORD = "hunter2:@/ +"
BASIC = "Basic " + b64encode(f"ann:{PASSWORD}".encode()).decode()


@pytest.fixture(scope="module")
def prometheus():
    with Server(Cluster().pods(hot=PINNED, calm=CALM)) as server:
        yield server


def demanding(name, value):
    return lambda request: None if request.headers[name] == value else (401, {})


def test_basic_authentication_by_file_variable_or_url(prometheus, tmp_path):
    (file := tmp_path / "password").write_text(PASSWORD + "\n")
    with gateway(prometheus.url, demanding("Authorization", BASIC)) as url:
        for flags, options in [
            (["--user=ann", f"--password-file={file}"], {"url": url}),
            (["--user=ann"], {"url": url, "env": {"CPU_REAPER_PROMETHEUS_PASSWORD": PASSWORD}}),
            ([], {"url": url.replace("//", f"//ann:{quote(PASSWORD, safe='')}@")}),
        ]:
            assert reaped(prometheus.report(*flags, **options)) == ["hot-0"]
        wrong = prometheus.run(url=url.replace("//", "//ann:hunter2@"))
    assert wrong.returncode == 1 and "401" in wrong.stderr and "hunter2" not in wrong.stderr


def test_a_header_goes_with_every_request(prometheus):
    with gateway(prometheus.url, demanding("X-Scope-OrgID", "team:a")) as url:
        assert reaped(prometheus.report("--header=X-Other: 1", "--header=X-Scope-OrgID: team:a", url=url)) == ["hot-0"]
        assert "401" in prometheus.run(url=url).stderr


def test_the_urls_parameters_go_with_every_request_and_are_not_printed(prometheus):
    def tenant_port(request):
        asked = parse_qs(urlsplit(request.path).query)
        return None if (asked.get("namespace"), asked.get("key")) == (["shop"], ["hunter2 &"]) else (400, {})

    with gateway(prometheus.url, tenant_port) as url:
        assert reaped(prometheus.report(url=f"{url}/?namespace=shop&key=hunter2 %26#top")) == ["hot-0"]
        wrong = prometheus.run(url=f"{url}?key=hunter2")
    assert wrong.returncode == 1 and "400" in wrong.stderr and "hunter2" not in wrong.stderr


@pytest.mark.parametrize(
    ("flags", "options", "cause"),
    [
        (["--header=hunter2"], {}, "--header takes"),
        (["--header=X-Key: hunter2\x01"], {}, "x-key"),
        (["--user=ann:hunter2"], {}, "--password-file"),
        (["--user=ann"], {}, "needs a password"),
        (["--token=hunter2", "--header=Authorization: hunter2"], {}, "only one"),
        ([], {"url": "ftp://ann:hunter2@127.0.0.1"}, "not a URL"),
        ([], {"url": "https://127.0.0.1:1", "env": {"HTTPS_PROXY": "socks5://a:hunter2@127.0.0.1:1"}}, "HTTPS_PROXY"),
        ([], {"url": "http://127.0.0.1:1?key=hunter2@127.0.0.1:1"}, "%40"),
        (['--match=a="b"} or up{'], {}, "expected label matchers"),
    ],
)
def test_bad_flags_are_named_and_no_secret_is_printed(prometheus, flags, options, cause):
    done = prometheus.run(*flags, **options)
    assert done.returncode and cause in done.stderr and "hunter2" not in done.stderr + done.stdout


def test_https_proxy_is_used_unless_no_proxy_names_the_host(prometheus, tmp_path):
    (tls, certificate), logins = self_signed(tmp_path), []
    with gateway(prometheus.url, tls=tls) as url, tunnel(logins) as proxy:
        env = {"HTTPS_PROXY": f"http://ann:{quote(PASSWORD, safe='')}@{proxy}"}
        assert reaped(prometheus.report(env=env)) == ["hot-0"]
        trust = f"--ca-file={certificate}"
        assert reaped(prometheus.report(trust, url=url, env=env | {"no_proxy": "other,localhost"})) == ["hot-0"]
        assert not logins
        assert reaped(prometheus.report(trust, url=url, env=env | {"NO_PROXY": "other"})) == ["hot-0"]
        assert set(logins) == {BASIC}


def test_a_429_is_retried_but_not_for_ever(prometheus):
    requests, at_once = itertools.count(), (429, {"Retry-After": "0"})

    def limit(_):
        number = next(requests)
        return (429, {}) if number == 0 else at_once if number % 3 else None

    with gateway(prometheus.url, limit) as url:
        assert reaped(prometheus.report(url=url)) == ["hot-0"]
    with gateway(prometheus.url, lambda _: at_once) as url:
        done = prometheus.run(url=url)
    assert done.returncode == 1 and "429" in done.stderr


def test_a_passing_failure_changes_neither_the_answer_nor_the_queries(prometheus):
    def run(failures):
        numbers, answered = itertools.count(), []

        def fail(request):
            if (status := failures.get(next(numbers))) is not None:
                return status, {"Retry-After": "0"}
            answered.append(request.path)

        with gateway(prometheus.url, fail) as url:
            report = prometheus.report(url=url)
        return reaped(report), report["complete"], len(answered)

    assert run({0: 0, 2: 500, 4: 502, 6: 503, 8: 504, 10: 0}) == run({}) == (["hot-0"], True, ANY)


@pytest.mark.parametrize("status", [500, 503])
def test_a_lasting_failure_is_named(prometheus, status):
    with gateway(prometheus.url, lambda request: "/query" in request.path and (status, {"Retry-After": "0"})) as url:
        done = prometheus.run(url=url)
    assert done.returncode == 1 and f"HTTP {status}" in done.stderr and not done.stdout


def test_no_query_matches_on_the_metrics_name(prometheus):
    with gateway(prometheus.url, lambda request: (400, {}) if "__name__" in unquote(request.path) else None) as url:
        assert reaped(prometheus.report(url=url)) == ["hot-0"]


@pytest.mark.parametrize(
    ("fields", "flaw"),
    [
        ({"warnings": ["store b did not answer"]}, "store b did not answer"),
        ({"isPartial": True}, "isPartial"),
        ({"warnings": [], "isPartial": False, "infos": ["a hint"]}, None),
    ],
)
def test_partial_answers_make_the_replay_incomplete(prometheus, fields, flaw):
    with gateway(prometheus.url, add=fields) as url:
        report = prometheus.report(url=url)
    assert reaped(report) == ["hot-0"] and report["complete"] == (not flaw)
    assert not flaw or "\n".join(report["notes"]).count(flaw) == 1


def test_so_do_partial_answers_while_the_suggestion_is_replayed(prometheus):
    asked, fields = set(), {}

    def warn_from_the_first_repeat(request):
        if "/query?" in request.path and request.path in asked:
            fields["warnings"] = ["store b did not answer"]
        asked.add(request.path)

    with gateway(prometheus.url, warn_from_the_first_repeat, add=fields) as url:
        report = prometheus.report("-A", "--sweep-for=5m", url=url)
    assert not report["complete"] and "store b" in report["notes"][0]
