# Spends its time, its objects and its collections in known places. The tests find lines by their comments.
require_relative "workload"

Point = Class.new { def initialize(size) = @size = size }

module Shop
  class Till
    def count(sum)
      300.times { |coin| sum = (sum * 31 + coin) % 1009 } # counts
      sum
    end

    def self.sort_coins(coins)
      coins.sort # sorts
    end

    def make_points(index)
      Point.new(index) while (index -= 1) > 0 # makes points
    end

    def tidy
      GC.start # tidies
    end
  end
end

# The line lies past the first blocks of its method's table of positions.
eval("def long(sum)\n#{"sum += 1\n" * 400}GC.start\nend", binding, "long.rb", 1)

def work
  till = Shop::Till.new
  coins = (1..5000).to_a.shuffle(random: Random.new(1))
  for_cpu_seconds(0.25) { 20.times { till.count(1) } }
  Thread.new { for_cpu_seconds(0.25) { Shop::Till.sort_coins(coins) } }.join
  Fiber.new { for_cpu_seconds(0.25) { till.make_points(100_000) } }.resume
  for_cpu_seconds(0.05) { till.tidy }
  long(0)
end

work while await_go
