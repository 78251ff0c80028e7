# Collects in every way, on threads and in fibers, then prints how GC.stat has changed.
require_relative "workload"

KEYS = %i[count minor_gc_count major_gc_count total_allocated_objects total_freed_objects time].freeze

def churn(kept)
  60_000.times { |index| kept[index % 20_000] = "item #{index}" }
end

def collect_in_every_way
  kept = []
  churn(kept)
  Array.new(2) { Thread.new { churn(kept) } }.each(&:join)
  Fiber.new { churn(kept) }.resume
  40.times { "x" * 1_000_000 }
  GC.start(full_mark: true, immediate_mark: false, immediate_sweep: false)
  churn(kept)
  GC.compact
  GC.start
end

if $PROGRAM_NAME == __FILE__
  GC.start
  GC.disable
  before = GC.stat
  await_go
  GC.enable
  collect_in_every_way
  GC.disable
  GC.stat.then { |after| KEYS.each { |key| puts after[key] - before[key] } }
  await_go
end
