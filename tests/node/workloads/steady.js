// @ts-check
// For SECONDS a round, computes for STEPS, with a scavenge each time. Run it with --expose-gc.
// Prints the nanoseconds that passed for each scavenge, and those of CPU time.
const fs = require("node:fs");

const [seconds, steps] = process.argv.slice(2).map(Number);
let state = 1;

function compute() {
  for (let step = 0; step < steps; step++) {
    state = (Math.imul(state, 1103515245) + 1) & 0xfffffff;
  }
}

while (fs.writeSync(1, "ready\n") && fs.readSync(0, Buffer.alloc(1)) > 0) {
  const [start, startCpu] = [performance.now(), process.cpuUsage()];
  let items = 0;
  for (; performance.now() - start < seconds * 1e3; items++) {
    compute();
    globalThis.gc?.({ type: "minor" });
  }
  const { user, system } = process.cpuUsage(startCpu);
  fs.writeSync(1, `${((performance.now() - start) * 1e6) / items}\n${((user + system) * 1e3) / items}\n`);
}
