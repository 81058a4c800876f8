# Endless loops and long computations.

def follow
  parents = { a: :b, b: :a }
  name = :a
  name = parents[name] while name
end

def drain
  reader, writer = IO.pipe
  writer.close
  nil until reader.gets
end

def count
  number = 0
  number += 1 while number != -1
end

def fibonacci(number = 70)
  number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2)
end

send(ARGV[0])
