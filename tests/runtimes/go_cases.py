"""Loops in Go. `$R` is the folder of the runtimes that `run` installs."""

from case import Case

CASES = {}


def go(source, function, flags="", cgo=0, run="./shop", more_files=None, **more):
    files = {"go.mod": "module example.com/shop\ngo 1.26\n", "shop.go": "package main\n" + source} | (more_files or {})
    build = f"CC=gcc CGO_ENABLED={cgo} GOTOOLCHAIN=local GOCACHE=$R/go-cache $R/go126/bin/go build {flags} -o shop ."
    return Case(files, run, function, build, **more)


DRAIN_GO = """
import "os"
var queue = []int{1}
func drain() {
	os.Stdout.WriteString("looping\\n")
	for len(queue) > 0 { // HERE
		queue[0]++ // HERE
	}
}
func main() { drain() }
"""
WITH_C = '// static int one(void) { return 1; }\nimport "C"\n' + DRAIN_GO + "var one = C.one()\n"
CASES["go-cgo-pie-stripped"] = go(WITH_C, "main.drain", "-buildmode=pie -ldflags='-s -w -linkmode=external'", 1)
CASES["go-deleted"] = go(DRAIN_GO, "main.drain", "-ldflags='-s -w'", then="rm shop")
CASES["go-clock"] = go(
    """
import ("os"; "time")
func await(deadline time.Time) {
	os.Stdout.WriteString("looping\\n")
	for time.Now().Before(deadline) { // HERE
	}
}
func main() { await(time.Now().Add(time.Hour)) }
""",
    "main.await",
)
CASES["go-calls-c"] = go(
    """
// #include <stdlib.h>
// #include <string.h>
import "C"
import "os"
func scan(size C.size_t) {
	block := C.calloc(size, 1)
	os.Stdout.WriteString("looping\\n")
	for C.memchr(block, 1, size) == nil { // HERE
	}
}
func main() { scan(1 << 20) }
""",
    "main.scan",
    cgo=1,
)
CASES["go-generic"] = go(
    """
import ("os"; "example.com/shop/model")
//go:noinline
func drain[T any](queue []T, next T) {
	os.Stdout.WriteString("looping\\n")
	for len(queue) > 0 { // HERE
		queue[0] = next // HERE
	}
}
func main() { drain(make([]model.Order, 1), model.Order{}) }
""",
    "main.drain",
    more_files={"model/model.go": "package model\ntype Item struct{ Count int }\ntype Order struct{ First Item }\n"},
)
CASES["go-filepath"] = go(
    """
import ("os"; "path/filepath")
func findRoot(folder string) {
	os.Stdout.WriteString("looping\\n")
	for folder != "/" { // HERE
		folder = filepath.Dir(folder) // HERE
	}
}
func main() { findRoot("a/b") }
""",
    "main.findRoot",
)

CASES["go-trimpath"] = go(CASES["go-filepath"].files["shop.go"].partition("\n")[2], "main.findRoot", "-trimpath")
CASES["go-large-allocations"] = go(
    """
import "os"
var kept []byte
func grow() {
	os.Stdout.WriteString("looping\\n")
	for { // HERE
		kept = make([]byte, 1<<16) // HERE
	}
}
func main() { grow() }
""",
    "main.grow",
)
CASES["go-unknown-version"] = go(DRAIN_GO, "main.drain", cause=r"go1\.27")
CASES["go-unknown-version"].build += " && sed -i s/go1.26/go1.27/g shop"
