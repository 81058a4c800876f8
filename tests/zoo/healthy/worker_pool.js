// A server that renders in a worker thread, as Piscina does.
const { Worker, isMainThread, parentPort } = require("worker_threads");

function render() {
  let sum = 1;
  for (let round = 0; round < 2e7; round++) sum = (sum * 31 + round) | 0;
  return sum;
}

if (isMainThread) {
  const worker = new Worker(__filename);
  const waiting = [];
  worker.on("message", () => waiting.shift().end("x".repeat(2000)));
  require("http").createServer((request, response) => {
    if (request.url !== "/render") return response.end("ok");
    waiting.push(response);
    worker.postMessage(1);
  }).listen(8080);
} else {
  parentPort.on("message", () => parentPort.postMessage(render()));
}
