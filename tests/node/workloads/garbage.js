// @ts-check
// Allocates BATCHES a round, on the main thread and on WORKERS more. Run it with --expose-gc.
// Prints the round's collections and its mark-compacts, as V8's profiler saw them.
const fs = require("node:fs");
const { GCProfiler } = require("node:v8");
const { Worker, isMainThread } = require("node:worker_threads");

const [batches, workers] = process.argv.slice(2).map(Number);
/** @type {object[]} */
const kept = new Array(20000);

function allocate() {
  for (let slot = 0; slot < kept.length; slot++) {
    kept[slot] = { slot, list: [slot, slot] };
  }
}

function work() {
  for (let batch = 0; batch < batches; batch++) {
    allocate();
  }
}

function collectByHand() {
  globalThis.gc?.();
}

async function main() {
  collectByHand();
  while (fs.writeSync(1, "ready\n") && awaitLine()) {
    const profiler = new GCProfiler();
    profiler.start();
    const start = () => new Promise((done) => new Worker(__filename, { argv: [batches] }).on("exit", done));
    const started = Array.from({ length: workers }, start);
    work();
    for (const worker of started) {
      await worker;
    }
    collectByHand();
    const collections = profiler.stop().statistics.filter(({ gcType }) => /Scavenge|MarkSweep/.test(gcType));
    const full = collections.filter(({ gcType }) => gcType === "MarkSweepCompact");
    fs.writeSync(1, `${collections.length}\n${full.length}\n`);
  }
}

/** Blocks, so that nothing is collected between rounds. */
function awaitLine() {
  return fs.readSync(0, Buffer.alloc(1)) > 0;
}

isMainThread ? main() : work();
