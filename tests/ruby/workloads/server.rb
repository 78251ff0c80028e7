# Usage: server.rb WORKERS. A pre-forking server on loopback, which is its own client.
# Each worker prints its id and its number of collections as it ends.
require "socket"
require_relative "workload"

def serve(listener, inherited)
  client = listener.accept
  GC.enable
  client.each_line { |request| client.puts(Array.new(request.to_i) { |index| "row #{index}" }.size) }
  GC.disable
  $stdout.write("#{Process.pid} #{GC.count - inherited}\n")
end

listener = TCPServer.new("127.0.0.1", 0)
GC.start
GC.disable
inherited = GC.count
workers = Array.new(ARGV[0].to_i) { fork { serve(listener, inherited) } }
await_go
clients = workers.map { TCPSocket.new("127.0.0.1", listener.addr[1]) }
10.times { clients.each { |client| client.puts(20_000) }.each(&:gets) }
clients.each(&:close)
Process.waitall
await_go
