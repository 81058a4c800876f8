"""The programs as containers. They run from the node's own /usr, so that no image has to be pulled."""

import glob
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .. import ADDRESS, BUSYBOX, ROOT, TOOLS, Json

SOURCES = ROOT / "tests/zoo"
BUILT = ROOT / "target/zoo"
DOTNET = TOOLS / "dotnet"
POSTGRES = "$(ls -d /usr/lib/postgresql/*/bin)"
AS_NOBODY = "/usr/bin/setpriv --reuid=65534 --regid=65534 --clear-groups"


@dataclass
class Program:
    """The commands are for a shell."""

    command: str
    build: str = ""
    limit_millis: int = 50


def postgres(data: object, template: object) -> str:
    """Runs on a copy of `template`."""
    copy = f"cp -r {template} {data} && chown -R 65534 {data} && chmod 700 {data}"
    settings = "-c listen_addresses=* -c fsync=off -c jit=off -c shared_buffers=8MB"
    return f"sh -c '{copy} && exec {AS_NOBODY} {POSTGRES}/postgres -D {data} -k {data} {settings}'"


INITDB = f"""[ -d pgdata ] || {{ data=$(mktemp -d) && chown 65534 $data &&
    {AS_NOBODY} {POSTGRES}/initdb --no-sync --no-locale --username=postgres $data &&
    echo 'host all all all trust' >>$data/pg_hba.conf && mv $data pgdata; }}"""
JARS = ":".join(f"/usr/share/java/{name}.jar" for name in ("amqp-client", "slf4j-api", "slf4j-nop"))
SERVICE_JARS = ":".join(
    jar
    for pattern in (
        "tomcat10-embed-core",
        "jakarta-annotation-api",
        "grpc-*[a-z]",
        "netty-*[a-z2]",
        "guava",
        "perfmark-api",
    )
    for jar in sorted(glob.glob(f"/usr/share/java/{pattern}.jar"))
)
GO_FROM_DEBIAN = "GO111MODULE=off GOPATH=/usr/share/gocode go"
GUNICORN_SERVICE = "/usr/bin/python3 -m gunicorn --timeout=0 --bind=:8080 --threads=4 --keep-alive=60 service"
CELERY = "/usr/bin/python3 -m celery -A tasks worker --without-mingle --without-gossip"
HEALTHY_PYTHON = "env PYTHONPATH=/zoo/healthy /usr/bin/python3"
JAVA_SERVICE = f"java -Xmx64m -XX:TieredStopAtLevel=1 -cp /zoo:{SERVICE_JARS}"
UVICORN_OPTIONS = "--host=0.0.0.0 --port=8080 --lifespan=off --no-access-log"
PROGRAMS = {
    # Servers of a few lines, with no framework.
    "c": Program("/zoo/c", "cc -O1 -o c app.c", 100),
    "go": Program("/zoo/go", "go build -o go app.go", 100),
    "java": Program("java -Xmx32m -XX:+UseParallelGC -cp /zoo App", "javac App.java", 200),
    "node": Program("node /zoo/app.js", "", 100),
    "perl": Program("perl /zoo/app.pl", "", 100),
    "php": Program("env PHP_CLI_SERVER_WORKERS=3 php -n -q -S 0.0.0.0:8080 /zoo/app.php", "", 100),
    "python": Program("/usr/bin/python3 /zoo/app.py", "", 100),
    "ruby": Program("ruby /zoo/app.rb", "", 100),
    "rust": Program("/zoo/rust", "rustc --edition=2021 -O -o rust app.rs", 100),
    "jobs": Program("/usr/bin/python3 /zoo/jobs.py", "", 100),
    "shell": Program("sh -c 'while true; do :; done'"),
    # Endless loops and long computations.
    "hot-c": Program("/zoo/hot-c", "cc -O2 -g -o hot-c hot.c -lm -lpthread"),
    "calls": Program("/zoo/calls", "cc -O1 -o calls calls.c -lpthread"),
    "without-vm-readv": Program("/zoo/without_vm_readv", "cc -o without_vm_readv without_vm_readv.c"),
    "hot-cpp": Program("/zoo/hot-cpp", "c++ -O2 -g -o hot-cpp held_out.cpp -lpthread"),
    "hot-go": Program("/zoo/hot-go", "CGO_ENABLED=0 go build -ldflags='-s -w' -o hot-go hot.go"),
    "hot-java": Program("java -Xmx32m -cp /zoo Hot", "javac Hot.java Threads.java", 100),
    "hot-node": Program("node /zoo/hot.js"),
    "hot-python": Program("/usr/bin/python3 /zoo/hot.py"),
    "hot-ruby": Program("ruby /zoo/hot.rb"),
    "hot-rust": Program("/zoo/hot-rust", "rustc --edition=2021 -O -g -o hot-rust hot.rs"),
    "held-out-python": Program("env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 /zoo/held_out.py"),
    "any": Program(""),
    # Frameworks and databases.
    "cluster": Program("node /zoo/cluster.js"),
    "fpm": Program("$(ls /usr/sbin/php-fpm*) -n -R -F -y /zoo/php-fpm.conf"),
    "gunicorn": Program("/usr/bin/python3 -m gunicorn --timeout=0 --bind=:8080 --bind=unix:/tmp/app.sock"),
    "kestrel": Program(
        "env DOTNET_PerfMapEnabled=1 /dotnet/lib/dotnet/dotnet /zoo/kestrel/out/kestrel.dll",
        f"{DOTNET}/lib/dotnet/dotnet build kestrel --source . --disable-build-servers -c Release -o kestrel/out",
        100,
    ),
    "postgres": Program(postgres("/tmp/data", "/zoo/pgdata"), INITDB),
    "puma": Program("puma --quiet --environment=production --bind=tcp://0.0.0.0:8080 /zoo/config.ru"),
    "redis": Program("redis-server --protected-mode no --save ''"),
    "tornado": Program("/usr/bin/python3 /zoo/web.py"),
    "uvicorn": Program(f"/usr/bin/python3 -m uvicorn web:asgi {UVICORN_OPTIONS}"),
    "uwsgi": Program("uwsgi-core --plugin=/usr/lib/uwsgi/plugins/python3 --http-socket=:8080 --module=web -L --master"),
    # Services as people deploy them, and healthy programs that look stuck.
    "go-service": Program("/zoo/go-service", f"{GO_FROM_DEBIAN} build -o go-service service.go", 100),
    "gunicorn-service": Program(GUNICORN_SERVICE, "", 100),
    "gunicorn-grpc-service": Program(f"env GRPC=1 {GUNICORN_SERVICE}", "", 100),
    "java-service": Program(f"{JAVA_SERVICE} Service", f"javac -cp {SERVICE_JARS} Service.java", 200),
    "healthy": Program("", "cc -O2 -o echo_poll healthy/echo_poll.c", 60),
    "handing-celery": Program(f"{HEALTHY_PYTHON} -m celery -A handing_tasks worker -c1 --without-mingle", "", 80),
    "handing-go": Program("/zoo/handing-go", "go build -o handing-go healthy/handing.go", 60),
    "handing-gunicorn": Program(f"{HEALTHY_PYTHON} -m gunicorn -t0 -b:8080 --threads=4 handing_service:app", "", 70),
    "handing-java": Program(f"{JAVA_SERVICE} Handing", f"javac -d . -cp {SERVICE_JARS} healthy/Handing.java", 100),
    "handing-puma": Program("puma -q -e production -b tcp://0.0.0.0:8080 /zoo/healthy/handing.ru", "", 70),
    "handing-sidekiq": Program("env REDIS_URL=redis://$BROKERS sidekiq -r /zoo/healthy/handing_job.rb -q handing"),
    "handing-uvicorn": Program(f"{HEALTHY_PYTHON} -m uvicorn handing_service:asgi {UVICORN_OPTIONS}", "", 100),
    "mailbox": Program("/zoo/mailbox", "cc -O2 -g -o mailbox healthy/mailbox.c -lpthread"),
    # Consumers.
    "bunny": Program("ruby /zoo/consumer.rb"),
    "celery-amqp": Program(f"env BROKER_URL=amqp://$BROKERS {CELERY}", "", 100),
    "celery-redis": Program(f"env BROKER_URL=redis://$BROKERS {CELERY}", "", 100),
    "go-consumer": Program("/zoo/go-consumer", f"{GO_FROM_DEBIAN} build -o go-consumer consumer.go"),
    "java-consumer": Program(
        f"java -Xmx32m -XX:TieredStopAtLevel=1 -cp /zoo:{JARS} Worker", f"javac -cp {JARS} Worker.java", 100
    ),
    "leaky-consumer": Program("/usr/bin/python3 /zoo/healthy/leaky_consumer.py"),
    "node-consumer": Program("node /zoo/consumer.js"),
    "php-consumer": Program("php -n -d extension=igbinary -d extension=redis /zoo/work.php"),
    "python-consumer": Program("/usr/bin/python3 /zoo/consumer.py"),
    "sidekiq": Program("env REDIS_URL=redis://$BROKERS sidekiq --require /zoo/job.rb --queue $QUEUE"),
    # Sidecars.
    "haproxy": Program("haproxy -db -f /zoo/haproxy.cfg", "", 100),
    "mesh": Program("haproxy -db -f /zoo/mesh.cfg", "", 100),
    "nginx": Program("nginx -e /dev/null -c /zoo/nginx.conf", "", 100),
    "proxy": Program("node /zoo/proxy.js", "", 100),
    "restarting": Program("sh -c 'until rm /tmp/restart 2>/dev/null; do sleep 1; done'"),
}
SYSTEM = ["/usr", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd", "/etc/group", *glob.glob("/etc/java-*")]
MOUNTS = {path: Path(path) for path in SYSTEM} | {"/dotnet": DOTNET}
FOLDERS = {place: path for place, path in MOUNTS.items() if path.exists()} | {"/zoo": BUILT}
VOLUMES: list[Json] = [{"name": f"v{i}", "hostPath": {"path": str(path)}} for i, path in enumerate(FOLDERS.values())]
VOLUMES.append({"name": "tmp", "emptyDir": {}})
ENVIRONMENT = {
    "BROKERS": ADDRESS,
    "NODE_PATH": "/usr/share/nodejs",
    "PATH": "/usr/bin:/usr/sbin:/bin",
    "PYTHONPATH": "/zoo",
}


def program(command: str) -> Program:
    return PROGRAMS[command.split()[0]]


def build(commands: set[str]) -> None:
    shutil.copytree(SOURCES, BUILT, dirs_exist_ok=True)
    quiet = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    for script in {program(command).build for command in commands}:
        subprocess.run(script, shell=True, cwd=BUILT, check=True, env=os.environ | quiet, stdout=subprocess.DEVNULL)


def container(command: str, name: str = "app") -> Json:
    """`command` is a program's name and its arguments. A consumer's queue has its pod's name."""
    chosen, arguments = program(command), command.partition(" ")[2]
    mounts = [{"name": f"v{i}", "mountPath": place, "readOnly": True} for i, place in enumerate(FOLDERS)]
    queue = {"name": "QUEUE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    return {
        "name": name,
        "image": BUSYBOX,
        "command": ["/bin/sh", "-c", f"exec {chosen.command} {arguments}"],
        "env": [queue, *({"name": key, "value": value} for key, value in ENVIRONMENT.items())],
        "resources": {"limits": {"cpu": f"{chosen.limit_millis}m"}, "requests": {"cpu": "20m"}},
        "volumeMounts": [*mounts, {"name": "tmp", "mountPath": "/tmp"}],
    }
