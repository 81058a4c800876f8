"""Loops in Node.js, started with no flag but those that choose a tier of its compiler."""

import json

from case import Case

SAY = 'require("fs").writeSync(1, "looping\\n");'
DRAIN = f"""
// A two-byte source, in which a character is no byte: € € € € € € € € € € € € € € € € € € € € € € € € € € € € € €
function drain(queue) {{
  {SAY}
  while (queue.length) {{ // HERE
    queue[0] = (queue[0] * 31 + 1) % 1000; // HERE
  }} // HERE
  return queue.pop();
}}
"""
PLAIN = DRAIN + "setTimeout(() => drain([1]));\n"
INLINED = f"""
function step(order) {{
  let sum = 0;
  for (let i = 0; i < 2000; i++) // HERE
    sum = (sum * 31 + order.count) % 1000003; // HERE
  return sum;
}}
function total(order) {{
  return step(order) + 1;
}}
{SAY}
for (;;) total({{ count: 1 }});
"""
# It has been called often, so it is compiled by the time that it meets the input which traps it.
REGEX = f"""
class Form {{
  validate(text) {{
    const trimmed = text.trim();
    const isValid = /^(\\w+\\s?)+$/.test(trimmed); // HERE
    return isValid && trimmed.length;
  }}
}}
for (let i = 0; i < process.argv[2]; i++) new Form().validate("a");
{SAY}
new Form().validate("a".repeat(60) + "!");
"""
WORKER = f"""{DRAIN}
const threads = require("worker_threads");
threads.isMainThread ? new threads.Worker(__filename) : drain([1]);
"""
DEPENDENCY = {
    "cart/index.js": 'function checkOut() {\n  require("spin")([1]); // HERE\n  return 1;\n}\ncheckOut();\n',
    "node_modules/spin/index.js": DRAIN + "module.exports = drain;\n",
}
# Each line of the compiled file comes from the line that is 12 further down in its source.
MAP = {"version": 3, "sources": ["../src/cart.ts"], "names": [], "mappings": "AAYA" + ";AACA" * 12}
TYPESCRIPT = {"src/cart.ts": "\n" * 12 + PLAIN, "dist/cart.js": PLAIN, "dist/cart.js.map": json.dumps(MAP)}
MODULE = 'import { createRequire } from "module"; const require = createRequire(import.meta.url);' + PLAIN
INLINE = "printf '//# sourceMappingURL=data:application/json;base64,%s' $(base64 -w0 dist/cart.js.map) >>dist/cart.js"

CASES = {}
for version in "20", "22", "24", "26":
    node = f"$R/node{version}/bin/node"
    cases = {
        "optimized": Case({"shop.js": PLAIN}, f"{node} shop.js", "drain"),
        "interpreted": Case(
            {"shop.js": PLAIN}, f"{node} --max-lazy --no-opt --no-maglev --no-sparkplug shop.js", "drain"
        ),
        "baseline": Case({"shop.js": PLAIN}, f"{node} --no-opt --no-maglev --sparkplug shop.js", "drain"),
        "inlined": Case({"shop.js": INLINED}, f"{node} shop.js", "step"),
        "regex": Case({"shop.js": REGEX}, f"{node} shop.js 0", "validate"),
        "regex-warm": Case({"shop.js": REGEX}, f"{node} shop.js 200", "validate"),
        "regex-hot": Case({"shop.js": REGEX}, f"{node} shop.js 300000", "validate"),
        "worker": Case({"shop.js": WORKER}, f"{node} shop.js", "drain"),
    }
    CASES |= {f"node-{version}-{name}": case for name, case in cases.items()}
NODE = "$R/node24/bin/node"
CASES["node-dependency"] = Case(DEPENDENCY, f"{NODE} cart/index.js", "checkOut")
CASES["node-module"] = Case({"shop.mjs": MODULE}, f"{NODE} shop.mjs", "drain")
CASES["node-source-map"] = Case(TYPESCRIPT, f"{NODE} dist/cart.js", "drain")
CASES["node-inline-source-map"] = Case(TYPESCRIPT, f"{NODE} dist/cart.js", "drain", INLINE + " && rm dist/cart.js.map")

# Maglev compiles a function that has been called some thousand times.
WARM_HELPER = f"""
function isValid(text) {{
  return /^(\\w+\\s?)+$/.test(text); // HERE
}}
function handle(request) {{
  return isValid(request.name) ? 1 : 2;
}}
for (let i = 0; i < 2500; i++) handle({{ name: "a" }}), i % 500 || require("fs").statSync(".");
setTimeout(() => {{ {SAY} handle({{ name: "a".repeat(60) + "!" }}); }}, 400);
"""
for version, cause in ("22", ""), ("24", "handle .* or in a function that was inlined"), ("26", ""):
    command = f"$R/node{version}/bin/node shop.js"
    CASES[f"node-{version}-warm-helper"] = Case({"shop.js": WARM_HELPER}, command, "isValid", cause=cause)
