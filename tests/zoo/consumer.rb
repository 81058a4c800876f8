# A consumer of RabbitMQ. Bunny reads, works and sends heartbeats in a thread each.
require "bunny"
require_relative "work"

channel = Bunny.new(host: ENV["BROKERS"]).start.create_channel
channel.prefetch(10)
queue = channel.queue(ENV["QUEUE"])
$stdout.syswrite("ready\n")
queue.subscribe(manual_ack: true, block: true) do |delivery, _, body|
  work(body)
  channel.ack(delivery.delivery_tag)
end
