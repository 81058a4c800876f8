"""Loops in Python. `$R` is the folder of the runtimes that `run` installs."""

from case import Case

CASES = {}

DRAIN_PY = """
def drain(queue):
    print("looping", flush=True)
    while queue:  # HERE
        queue[0] = 1  # HERE
"""
PLAIN_PY = {"shop.py": DRAIN_PY + "drain([1])\n"}
CASES["python-3.14"] = Case(PLAIN_PY, "$R/py314/bin/python3 shop.py", "drain")
CASES["python-free-threaded"] = Case(PLAIN_PY, "$R/py314t/bin/python3 shop.py", "drain", cause="free.thread")
CASES["python-deleted"] = Case(
    PLAIN_PY, "env PYTHONHOME=/usr ./python3 shop.py", "drain", "cp /usr/bin/python3 .", then="rm python3"
)
EMBED_C = "int Py_BytesMain(int, char **);\nint main(int count, char **words) { return Py_BytesMain(count, words); }\n"
SHARED_PYTHON = dict(
    files=PLAIN_PY | {"main.c": EMBED_C},
    run="env PYTHONHOME=/usr LD_LIBRARY_PATH=. ./python3 shop.py",
    function="drain",
    build="cp $R/debian/usr/lib/*/libpython3.11.so.1.0 . && gcc -o python3 main.c libpython3.11.so.1.0",
)
CASES["python-shared"] = Case(**SHARED_PYTHON)
CASES["python-library-replaced"] = Case(
    **SHARED_PYTHON, then="cp libpython3.11.so.1.0 new && mv new libpython3.11.so.1.0", cause="was (deleted|replaced)"
)
CASES["python-ld-so"] = Case(PLAIN_PY, "/lib64/ld-linux-x86-64.so.2 /usr/bin/python3 shop.py", "drain", cause="loader")
REGEX_PY = {
    "shop.py": """
import re
def validate(text):
    print("looping", flush=True)
    return re.match(r"(\\w+\\s?)+$", text)  # HERE
validate("a" * 60 + "!")
"""
}
CASES["python-regex"] = Case(REGEX_PY, "/usr/bin/python3 shop.py", "validate")
CASES["python-pyinstaller"] = Case(
    REGEX_PY,
    "env TMPDIR=. dist/shop",
    "validate",
    "LD_LIBRARY_PATH=$R/debian/usr/lib/x86_64-linux-gnu $R/venv/bin/pyinstaller --onefile shop.py",
)
# The master forks in C. The request comes over a socket in the case's own folder.
WSGI_PY = {
    "shop.py": DRAIN_PY + "def application(request, respond):\n    drain([1])\n",
    "client.py": """
import socket, time
client = socket.socket(socket.AF_UNIX)
while client.connect_ex("http"):
    time.sleep(0.3)
client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
client.recv(1)
""",
}
UWSGI = "--wsgi-file shop.py --http-socket ./http --log-date"
CLIENT = "sh -c '/usr/bin/python3 -S client.py & exec \"$@\"' -"
DEBIAN_UWSGI = (
    f"{CLIENT} env LD_LIBRARY_PATH=$R/debian/usr/lib/x86_64-linux-gnu:$R/debian/lib/x86_64-linux-gnu "
    "$R/debian/usr/bin/uwsgi-core "
    f"--plugin $R/debian/usr/lib/uwsgi/plugins/python311_plugin.so {UWSGI}"
)
CASES["python-uwsgi-alone"] = Case(WSGI_PY, DEBIAN_UWSGI, "drain")
CASES["python-uwsgi-worker"] = Case(WSGI_PY, f"{DEBIAN_UWSGI} --master --workers 2", "drain")
CASES["python-forked"] = Case(
    {"shop.py": DRAIN_PY + "import multiprocessing\nmultiprocessing.Process(target=drain, args=([1],)).start()\n"},
    "/usr/bin/python3 shop.py",
    "drain",
)
CASES["python-non-ascii"] = Case(
    {"склад.py": DRAIN_PY.replace("drain", "处理订单") + "处理订单([1])\n"}, "/usr/bin/python3 склад.py", "处理订单"
)
CASES["python-gevent"] = Case(
    {"shop.py": "from gevent import monkey, spawn\nmonkey.patch_all()\n" + DRAIN_PY + "spawn(drain, [1]).join()\n"},
    "setpriv --reuid=1000 --regid=1000 --clear-groups $R/venv/bin/python shop.py",
    "drain",
)
DEEP_PY = """
import sys
sys.setrecursionlimit(100000)
def descend(depth):
    return descend(depth - 1) if depth else drain([1])
descend(%d)
"""
CASES["python-900-deep"] = Case({"shop.py": DRAIN_PY + DEEP_PY % 900}, "/usr/bin/python3 shop.py", "drain")
CASES["python-5000-deep"] = Case(
    {"shop.py": DRAIN_PY + DEEP_PY % 5000}, "/usr/bin/python3 shop.py", "drain", cause="deep"
)
UNLOCKED_PY = {
    "shop.py": """
import hashlib, threading
def checksum(block):
    print("looping", flush=True)
    while block:  # HERE
        hashlib.sha256(block)  # HERE
threading.Thread(target=checksum, args=(bytes(1 << 20),)).start()
"""
}
CASES["python-3.11-thread-in-c"] = Case(UNLOCKED_PY, "/usr/bin/python3 shop.py", "checksum")

CASES["python-3.10"] = Case(PLAIN_PY, "$R/py310/bin/python3 shop.py", "drain")
CASES["python-dependency"] = Case(
    {
        "shop.py": "import spin\ndef order():\n    spin.drain([1])  # HERE\norder()\n",
        "site-packages/spin.py": DRAIN_PY,
    },
    "env PYTHONPATH=site-packages /usr/bin/python3 shop.py",
    "order",
)

DATACLASS = """
from dataclasses import make_dataclass
Order = make_dataclass("Order", ["id", "name"])
def dedupe(orders):
    print("looping", flush=True)
    while Order(-1, "") not in orders:  # HERE
        pass
dedupe([Order(number, "a") for number in range(5000)])
"""
CASES["python-dataclass"] = Case({"shop.py": DATACLASS}, "/usr/bin/python3 shop.py", "dedupe")
CASES["python-own-lib-folder"] = Case(
    {"lib/python/cart.py": DRAIN_PY, "shop.py": "import cart\ncart.drain([1])\n"},
    "env PYTHONPATH=$PWD/lib/python /usr/bin/python3 shop.py",
    "drain",
)
ASYNC = "import asyncio\n" + DRAIN_PY.replace("def", "async def") + "asyncio.run(drain([1]))\n"
CASES["python-task"] = Case({"shop.py": ASYNC}, "/usr/bin/python3 shop.py", "drain")
SPINS = """
import asyncio, os
async def start():
    reader, writer = os.pipe()
    os.close(writer)
    asyncio.get_running_loop().add_reader(reader, int)
    print("looping", flush=True)
    await asyncio.Event().wait()
asyncio.run(start())
"""
CASES["python-event-loop"] = Case({"shop.py": SPINS}, "/usr/bin/python3 shop.py", "", cause="event loop")
