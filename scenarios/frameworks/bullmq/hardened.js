// Usage: node hardened.js [ORDER]. With an order it enqueues; without one it works.
const { Queue, Worker } = require("bullmq");
const postCharge = require("./pay");

const connection = { url: process.env.REDIS_URL };
const order = process.argv[2];

if (order) {
  const queue = new Queue("charges", { connection });
  const retries = { attempts: 5, backoff: { type: "exponential", delay: 1000 } };
  queue.add("charge", { order }, retries).then(() => queue.close());
} else {
  const charge = ({ data }) => postCharge(data.order, `order-${data.order}`);
  const worker = new Worker("charges", charge, { connection, maxStalledCount: 5 });
  worker.on("error", console.error);
  process.on("SIGTERM", () => worker.close());
}
