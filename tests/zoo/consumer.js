// A consumer of Redis or of Mosquitto. The first argument chooses.
const work = require("./work");
const { BROKERS, QUEUE } = process.env;

async function redis() {
  const client = require("redis").createClient({ url: `redis://${BROKERS}` });
  await client.connect();
  console.log("ready");
  for (;;) work((await client.brPop(QUEUE, 0)).element);
}

function mqtt() {
  const client = require("mqtt").connect(`mqtt://${BROKERS}`);
  client.subscribe(QUEUE, { qos: 1 }, () => console.log("ready"));
  client.on("message", (_, body) => work(body));
}

({ redis, mqtt })[process.argv[2]]();
