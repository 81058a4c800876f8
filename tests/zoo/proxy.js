// A sidecar on port 8081 that passes requests to port 8080, and answers 504 after a second and a half.
const http = require("http");
const agent = new http.Agent({ keepAlive: true });
http.createServer((request, reply) => {
  const upstream = http.get({ host: "127.0.0.1", port: 8080, path: request.url, agent, timeout: 1500 }, (answer) => {
    reply.writeHead(answer.statusCode, { "Content-Length": answer.headers["content-length"] ?? 2000 });
    answer.pipe(reply);
  });
  upstream.on("timeout", () => upstream.destroy());
  upstream.on("error", () => reply.headersSent || reply.writeHead(504, { "Content-Length": 0 }).end());
}).listen(8081);
