// A primary process that hands each connection to one of two workers.
const cluster = require("cluster");
const work = require("./work");

if (cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  require("http").createServer((request, reply) => {
    work(request.url);
    reply.end("x".repeat(2000));
  }).listen(8080);
}
