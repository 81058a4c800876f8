// What a request's path, or a message's first word, makes a Node.js program do.
const net = require("net");

function burn(millis) {
  const began = process.cpuUsage();
  for (let used = { user: 0, system: 0 }; used.user + used.system < millis * 1000; used = process.cpuUsage(began)) {
    for (let i = 0; i < 20000; i++) Math.sqrt(i);
  }
}

const redial = () => net.connect(9, "127.0.0.1").on("error", redial);
const promises = () => Promise.resolve().then(() => void promises());
const work = {
  light: () => burn(4),
  heavy: () => burn(40),
  slow: () => burn(250),
  loop: () => { for (;;); },
  regex: () => /^(a+)+$/.test("a".repeat(64) + "!"),
  promises,
  redial,
};
module.exports = (request) => (work[String(request).replace("/", "").split(" ")[0]] ?? (() => {}))();
