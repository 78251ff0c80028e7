# Usage: listened.rb EXTENSION LOG. Logs its own GC events from the moment that it is told to go.
require_relative "garbage"
require ARGV[0]

stat, info = GC.stat.keys, GC.latest_gc_info.keys
File.write(ARGV[1], ["type", "tick", *stat, *info, "\n"].join("\t"))
GC.start
GC.disable
listen_to_gc(ARGV[1], stat, info)
await_go
GC.enable
collect_in_every_way
GC.disable
flush_log
await_go
exit!(0)
