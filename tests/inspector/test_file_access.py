"""A look opens only regular files inside its own container's root, whatever links the tenant lays out."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from testbed import until

# As a container's runtime does, this gives the process a mount namespace and a root of its own.
IN_ROOT = "unshare --mount sh -c 'mount --bind {0} {0} && cd {0} && pivot_root . . && exec {1}'"


def first_outcome(inspector, pod):
    return until("a look", lambda: {key: it for key, it in inspector.ask(pod).items() if key in ("stack", "failure")})


def has_run(pod):
    until("the loop to begin", lambda: sum(int(fields[11]) for fields in pod.threads().values()) > 40)
    return pod


@pytest.mark.parametrize("is_inside", [False, True])
def test_an_absolute_debug_link_is_followed_only_inside_the_container(inspector, start, tmp_path, is_inside):
    (root := tmp_path / "root").mkdir()
    (source := tmp_path / "other.c").write_text("int main(void) {\n  for (;;) {}\n}\n")
    subprocess.run(["cc", "-g", "-static", "-o", other := tmp_path / "other", source], check=True)
    # Lines are looked for only in a binary that has this section. objcopy would keep only the link's last part.
    (info := tmp_path / "info").write_bytes(bytes(16))
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={other}", other, root / "app"], check=True)
    link = tmp_path / "link"
    subprocess.run(["objcopy", f"--dump-section=.gnu_debuglink={link}", root / "app"], check=True)
    path = bytes(other) + b"\0"
    link.write_bytes(path + bytes(-len(path) % 4) + link.read_bytes()[-4:])
    sections = [f"--update-section=.gnu_debuglink={link}", f"--add-section=.debug_info={info}"]
    subprocess.run(["objcopy", *sections, root / "app"], check=True)
    if is_inside:
        (copy := root / other.relative_to("/")).parent.mkdir(parents=True)
        shutil.copy(other, copy)
    frames = first_outcome(inspector, has_run(start(IN_ROOT.format(root, "/app"), 300)))["stack"]["frames"]
    assert frames[0] == ("main (other.c:2)" if is_inside else "? (app)")


def test_a_fifo_in_place_of_the_interpreters_library_holds_up_no_look(inspector, start, tmp_path):
    ruby = subprocess.run(["ldd", shutil.which("ruby")], capture_output=True, text=True, check=True).stdout
    library = Path(re.findall(r"=> (\S+libruby\S+)", ruby)[0])
    shutil.copy(library, copy := tmp_path / library.name)
    pod = has_run(start(f"env LD_LIBRARY_PATH={tmp_path} ruby hot.rb drain", 300))
    # The kernel then gives the mapped file's path with that suffix.
    copy.unlink()
    for name in copy, f"{copy} (deleted)":
        os.mkfifo(name)
    assert "was deleted or replaced" in first_outcome(inspector, pod)["stack"]["advice"]


def test_the_pattern_of_a_regular_expression_is_no_frame(inspector, start):
    script = "function check() { for (;;) /^(a+)+secret$/.test(`a`.repeat(25)) }; check()"
    pod = start(f"node -e '{script}'", 300)

    def stack():
        found = inspector.ask(pod).get("stack", {})
        return found.get("location", "").startswith("check ") and found

    assert "secret" not in str(until("a stack in the expression", stack))
