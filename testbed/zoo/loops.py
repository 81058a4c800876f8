"""The cases for the inspector: loops that nothing shows from outside, beside long computations and polling."""

from .case import NOBODY, PER_REQUEST, Case, Ready, Truth
from .clients import once

BUSY, SILENT, STUCK, *_ = Truth


def alone(truth: Truth, name: str, command: str) -> Case:
    """It has no client, and begins after a calm time. `delay` lets its runtime start under so low a limit."""
    return Case(
        name, command, truth, NOBODY, calm=NOBODY, ready=Ready.RUNS, calm_seconds=15, delay=5, sleeps_first=True
    )


def from_its_start(truth: Truth, name: str, command: str) -> Case:
    return Case(name, command, truth, NOBODY, calm=NOBODY, ready=Ready.RUNS, calm_seconds=0)


def each(truth: Truth, program: str, functions: str) -> list[Case]:
    return [alone(truth, name_of(program, it), f"{program} {it}") for it in functions.split()]


def beside_a_server(truth: Truth, program: str, functions: str) -> list[Case]:
    def case(function: str) -> Case:
        name, command = name_of(program, function) + "-serving", f"{program} {function} 8080"
        return Case(name, command, truth, once("/start"), calm=PER_REQUEST, calm_seconds=35)

    return [case(function) for function in functions.split()]


def tools(truth: Truth, **commands: str) -> list[Case]:
    return [alone(truth, name.replace("_", "-"), f"any {command}") for name, command in commands.items()]


def name_of(program: str, function: str) -> str:
    return f"{program.rpartition('-')[2]}-{function}".replace("_", "-").lower()


CASES = [
    *beside_a_server(STUCK, "hot-java", "follow"),
    *beside_a_server(STUCK, "hot-go", "watch reconcile follow drain"),
    *beside_a_server(STUCK, "hot-python", "parse drain"),
    *beside_a_server(SILENT, "hot-java", "count orbit factor spinWait pollQueue"),
    *beside_a_server(SILENT, "hot-go", "count tally pipeline encrypt shuffle stages awaitWorker"),
    *beside_a_server(SILENT, "hot-python", "count fibonacci queens same_sum frequencies"),
    *each(STUCK, "hot-python", "parse follow poll_queue"),
    *each(STUCK, "hot-c", "drain parse"),
    *each(STUCK, "hot-rust", "drain"),
    *each(STUCK, "hot-ruby", "follow drain"),
    *each(STUCK, "hot-node", "follow parse"),
    *tools(
        STUCK,
        bash_while_true="bash -c 'while true; do :; done'",
        php_while_true="php -n -r 'while (true) {}'",
        perl_while_true="perl -e '1 while 1'",
    ),
    *each(SILENT, "hot-python", "count primes permutations stretch_key simulate encode"),
    *each(BUSY, "hot-python", "scan_file"),
    *each(SILENT, "hot-c", "count orbit series multiply rounds await_worker poll_shared"),
    from_its_start(SILENT, "c-poll-datagrams", "hot-c poll_datagrams"),
    *each(SILENT, "hot-rust", "collatz"),
    *each(SILENT, "hot-ruby", "count fibonacci"),
    *each(SILENT, "hot-node", "count fibonacci"),
    *tools(
        SILENT,
        bash_count="bash -c 'for ((i = 0; ; i++)); do :; done'",
        shell_awaits_file="sh -c '(sleep 999; touch /tmp/ready) & until [ -e /tmp/ready ]; do :; done'",
        openssl_aes="openssl speed -seconds 999 -evp aes-128-cbc",
    ),
]

NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"
# These were not run until the rule was settled.
HELD_OUT = [
    *each(STUCK, "held-out-python", "paginate requeue strip_tags hung_up"),
    *each(STUCK, "hot-cpp", "read_numbers resolve"),
    *tools(
        STUCK,
        lua_while_true="lua -e 'while true do end'",
        awk_end_of_file='mawk \'BEGIN { while (line != "end") getline line <"/dev/null" }\'',
        sed_branches="sed -e :again -e 'b again' /etc/passwd",
        ruby_retries="ruby -e 'begin; Integer(%q(x)); rescue ArgumentError; retry; end'",
        node_splits="node -e 'for (let at = 0; at < 9; ) if (process.title[at] == 1) at++'",
    ),
    *each(SILENT, "held-out-python", "hanoi integrate life schedule digits compress matrices"),
    *each(SILENT, "hot-cpp", "arrange escape count_bytes poll_politely poll_until_due"),
    *tools(
        SILENT,
        lua_count="lua -e 'local n = 0.5 while n > 0 do n = n + 1 end'",
        awk_count="mawk 'BEGIN { for (n = 0; n >= 0; n++) ; }'",
        shell_count="sh -c 'n=0; while :; do n=$((n + 1)); done'",
        sqlite_count=f"sqlite3 :memory: '{NUMBERS}'",
        node_integrate="node -e 'for (let at = 0, area = 0; at < 1e12; at += 1e-3) area += at'",
    ),
    *tools(
        BUSY,
        xz_zeros="/usr/bin/xz -1 --stdout </dev/zero >/dev/null",
        sha256_zeros="sha256sum /dev/zero",
        dd_zeros="dd if=/dev/zero of=/dev/null",
    ),
]
