"""Loops in C. `$R` is the folder of the runtimes that `run` installs."""

from case import Case

CASES = {}

SCAN_C = """
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
char *volatile block;
__attribute__((noinline)) void *scan(void *unused) {
    block = calloc(1 << 16, 1);
    write(1, "looping\\n", 8);
    while (!memchr(block, 1, 1 << 16)) {} // HERE
    return unused;
}
int main(void) { %s }
"""


def c(start="scan(0);", build="gcc -O2 -g -o shop shop.c", run="./shop", **more):
    return Case({"shop.c": SCAN_C % start}, run, "scan", build, **more)


CASES["c-plain"] = c()
CASES["c-leader-exited"] = c(
    "pthread_t it; pthread_create(&it, 0, scan, 0); pthread_exit(0);", cause="(main|first) thread"
)
CASES["c-chroot"] = c('chroot("empty"); scan(0);', "mkdir empty && gcc -O2 -g -o shop shop.c", cause="root")
CASES["c-compressed-debug"] = c(build="gcc -O2 -g -gz -o shop shop.c")
CASES["c-debug-link"] = c(
    build="gcc -O2 -g -o shop shop.c && objcopy --only-keep-debug shop shop.debug && strip -g shop"
    " && objcopy --add-gnu-debuglink=shop.debug shop && rm shop.debug",
    may_lack_line=True,
)
CASES["c-static"] = c(build="gcc -O2 -g -static -o shop shop.c")
MUSL = (
    "M=$R/debian/usr/lib/x86_64-linux-musl; gcc -O2 -g -nostdinc -nostdlib"
    " -isystem $R/debian/usr/include/x86_64-linux-musl -o shop $M/crt1.o $M/crti.o shop.c "
)
CASES["c-musl-static"] = c(build=MUSL + "-static $M/libc.a $M/crtn.o")
CASES["c-musl"] = c(
    build="cp $R/debian/lib/x86_64-linux-musl/libc.so ld-musl-x86_64.so.1; "
    + MUSL
    + "-no-pie -Wl,--dynamic-linker=$PWD/ld-musl-x86_64.so.1 -L$R/debian/lib/x86_64-linux-musl -lc $M/crtn.o",
)

CASES["perl"] = Case(
    {"shop.pl": '$| = 1; print "looping\\n"; 1 while 1; # HERE'}, "perl shop.pl", "", cause="runs in perl"
)
