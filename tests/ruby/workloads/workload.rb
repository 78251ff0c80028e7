# What the Ruby workloads share: a way to wait for the test.
$stdout.sync = true

# Says "ready" and waits for a line. Returns nil at the end of input.
def await_go
  $stdout.write("ready\n")
  $stdin.gets
end

def cpu_seconds = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def for_cpu_seconds(seconds)
  deadline = cpu_seconds + seconds
  yield while cpu_seconds < deadline
end
