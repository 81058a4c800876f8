"""Loops in PHP, on the command line and under php-fpm."""

from case import Case

DRAIN = """<?php
namespace Shop;
class Cart {
    function drain($queue) {
        file_put_contents(__DIR__ . "/output", "looping\\n");
        while ($queue) { // HERE
            $queue[0] = 1; // HERE
        }
    }
}
(new Cart)->drain([1]);
"""
BUILT_IN = """<?php
function checksum($block) {
    echo "looping\\n";
    while (hash("sha256", $block)) { // HERE
    }
}
array_map(fn ($block) => checksum($block), [str_repeat("a", 1 << 20)]);
"""
DRAINS = "Shop\\Cart::drain"
OPCACHE = "-d zend_extension=opcache -d opcache.enable_cli=1 -d opcache.file_update_protection=0"
FPM = {
    "shop.php": DRAIN,
    "fpm.conf": "[global]\nerror_log = /dev/stderr\n[shop]\nlisten = ${PWD}/socket\npm = static\npm.max_children = 1\n",
    "client.py": """
import os, socket, struct, time
def record(kind, body):
    return struct.pack(">BBHHH", 1, kind, 1, len(body), 0) + body
values = {b"SCRIPT_FILENAME": os.path.abspath(b"shop.php"), b"REQUEST_METHOD": b"GET"}
pairs = b"".join(bytes([len(name), len(value)]) + name + value for name, value in values.items())
client = socket.socket(socket.AF_UNIX)
while client.connect_ex("socket"):
    time.sleep(0.1)
client.sendall(record(1, bytes([0, 1]) + bytes(6)) + record(4, pairs) + record(4, b"") + record(5, b""))
client.recv(1)
""",
}
WITH_CLIENT = "sh -c '/usr/bin/python3 -S client.py & exec \"$@\"' - $(ls /usr/sbin/php-fpm*) -n -R -F -y fpm.conf"

CASES = {}
for version, php in {"8.2": "/usr/bin/php", **{it: f"$R/php{it}/bin/php" for it in ("8.0", "8.1", "8.5")}}.items():
    CASES[f"php-{version}"] = Case({"shop.php": DRAIN}, f"{php} -n shop.php", DRAINS)
    CASES[f"php-{version}-built-in"] = Case({"shop.php": BUILT_IN}, f"{php} -n shop.php", "checksum")
CASES["php-opcache"] = Case({"shop.php": DRAIN}, f"/usr/bin/php -n {OPCACHE} shop.php", DRAINS)
JIT = "-d opcache.jit=tracing -d opcache.jit_buffer_size=8M"
CASES["php-jit"] = Case({"shop.php": DRAIN}, f"/usr/bin/php -n {OPCACHE} {JIT} shop.php", DRAINS, may_lack_line=True)
CASES["php-fpm"] = Case(FPM, WITH_CLIENT, DRAINS)
CASES["php-fpm-opcache"] = Case(FPM, f"{WITH_CLIENT} {OPCACHE}", DRAINS)
