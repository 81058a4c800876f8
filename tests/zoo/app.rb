# A pool of four threads behind a queue, and one request for each connection. /spin starts a loop and answers.
require "socket"

def work(rounds)
  count = 0
  count += 1 while count != rounds
end

waiting = Queue.new
4.times do
  Thread.new do
    loop do
      client = waiting.pop
      path = client.readpartial(4096).split[1]
      Thread.new { work(-1) } if path == "/spin"
      work({ "/stick" => -1, "/heavy" => 2_000_000 }.fetch(path, 2_000))
      client.write("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2000\r\n\r\n#{"x" * 2000}")
    rescue IOError, SystemCallError
      next
    ensure
      client&.close
    end
  end
end
server = TCPServer.new("0.0.0.0", 8080)
loop { waiting << server.accept }
