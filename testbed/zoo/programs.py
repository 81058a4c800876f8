"""The programs as containers. They run from the node's own /usr, so that no image has to be pulled."""

import shutil
import subprocess
from pathlib import Path

from .. import BUSYBOX, ROOT, Json

SOURCES = ROOT / "tests/zoo"
BUILT = ROOT / "target/zoo"
COMPILERS = {
    "c": "cc -O1 -o c app.c",
    "go": "go build -o go app.go",
    "java": "javac App.java",
    "rust": "rustc --edition=2021 -O -o rust app.rs",
}
COMMANDS = {
    "c": "/zoo/c",
    "go": "/zoo/go",
    "java": "/usr/bin/java -Xmx32m -XX:+UseParallelGC -cp /zoo App",
    "node": "/usr/bin/node /zoo/app.js",
    "python": "/usr/bin/python3 /zoo/app.py",
    "perl": "/usr/bin/perl /zoo/app.pl",
    "php": "/usr/bin/env PHP_CLI_SERVER_WORKERS=3 /usr/bin/php -n -q -S 0.0.0.0:8080 /zoo/app.php",
    "ruby": "/usr/bin/ruby /zoo/app.rb",
    "rust": "/zoo/rust",
    "proxy": "/usr/bin/node /zoo/proxy.js",
    "jobs": "/usr/bin/python3 /zoo/jobs.py",
}
SYSTEM = [Path("/usr"), Path("/lib"), Path("/lib64"), Path("/etc/alternatives"), *Path("/etc").glob("java-*")]
FOLDERS = {str(folder): folder for folder in SYSTEM if folder.exists()} | {"/zoo": BUILT}
VOLUMES = [{"name": f"v{index}", "hostPath": {"path": str(path)}} for index, path in enumerate(FOLDERS.values())]


def build(programs: set[str]) -> None:
    shutil.copytree(SOURCES, BUILT, dirs_exist_ok=True)
    for program in programs & COMPILERS.keys():
        subprocess.run(COMPILERS[program].split(), cwd=BUILT, check=True)


def container(command: str, name: str = "app") -> Json:
    """`command` is a program's name and its arguments."""
    program, *arguments = command.split()
    return {
        "name": name,
        "image": BUSYBOX,
        "command": [*COMMANDS[program].split(), *arguments],
        "resources": {"limits": {"cpu": "200m" if program == "java" else "100m"}, "requests": {"cpu": "40m"}},
        "volumeMounts": [{"name": f"v{i}", "mountPath": path, "readOnly": True} for i, path in enumerate(FOLDERS)],
    }
