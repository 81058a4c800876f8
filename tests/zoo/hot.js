// Endless loops and long computations.

function follow() {
  let at = {};
  at.parent = { parent: at };
  while (at.parent) at = at.parent;
}

function parse() {
  const text = "key=value;;next";
  for (let at = 0; at < text.length; ) at = text.indexOf(";", at);
}

function count() {
  const state = { total: 0 };
  while (state.total >= 0) state.total += 1;
}

function fibonacci(number = 70) {
  return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
}

({ follow, parse, count, fibonacci })[process.argv[2]]();
