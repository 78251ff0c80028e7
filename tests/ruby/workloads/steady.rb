# Usage: steady.rb SECONDS STEPS. Each item makes garbage, then computes for so many steps.
# Prints the nanoseconds for each item, by the clock and of CPU time.
require_relative "workload"

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def item(kept, number, steps)
  100.times { |index| kept[(number * 100 + index) % kept.size] = ["item", index] if index < 2 || "garbage".dup.empty? }
  number ^= steps while (steps -= 1) > 0
end

seconds, steps, kept = Float(ARGV[0]), Integer(ARGV[1]), Array.new(100_000)
while await_go
  start, start_cpu, items = now, cpu_seconds, 0
  10.times { item(kept, items += 1, steps) } while now - start < seconds
  puts (now - start) * 1e9 / items, (cpu_seconds - start_cpu) * 1e9 / items
end
