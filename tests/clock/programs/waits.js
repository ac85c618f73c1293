// Runs the wait that the argument names, and prints how long the monotonic clock says it took.
const children = require("child_process");

const LONG = 1000e3;
const cell = () => new Int32Array(new SharedArrayBuffer(4));
// Some timers do not keep the event loop alive.
const stay = () => process.stdin.resume();

const waits = {
  setTimeout: (done) => setTimeout(done, LONG),
  setInterval(done) {
    let ticks = 0;
    setInterval(() => ++ticks === 10 && done(), LONG / 10);
  },
  promise: (done) => require("timers/promises").setTimeout(LONG).then(done),
  AbortSignal(done) {
    stay();
    globalThis.kept = AbortSignal.timeout(LONG);
    globalThis.kept.onabort = done;
  },
  "Atomics.wait": (done) => done(Atomics.wait(cell(), 0, 0, LONG)),
  worker(done) {
    const { Worker } = require("worker_threads");
    new Worker(`setTimeout(() => {}, ${LONG})`, { eval: true }).on("exit", done);
  },
  socket(done) {
    const net = require("net");
    const server = net.createServer().listen(0, "127.0.0.1", () => {
      net.connect(server.address().port, "127.0.0.1").setTimeout(LONG, done);
    });
  },
  child: (done) => children.execFile("cat", { timeout: LONG }, done),
  spawnSync: (done) => done(children.spawnSync("sleep", ["9999"], { timeout: LONG })),
};

const start = performance.now();
waits[process.argv[2]](() => {
  console.log((performance.now() - start) / 1000);
  process.exit(0);
});
