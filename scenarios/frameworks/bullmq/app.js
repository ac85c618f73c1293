// Usage: node app.js [ORDER]. With an order it enqueues; without one it works.
const { Queue, Worker } = require("bullmq");
const postCharge = require("./pay");

const connection = { url: process.env.REDIS_URL };
const order = process.argv[2];

if (order) {
  const queue = new Queue("charges", { connection });
  queue.add("charge", { order }).then(() => queue.close());
} else {
  const charge = ({ data }) => postCharge(data.order);
  const worker = new Worker("charges", charge, { connection });
  worker.on("error", console.error);
  process.on("SIGTERM", () => worker.close());
}
