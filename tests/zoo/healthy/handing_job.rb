# A long job that sends an event for each user through a queue, as clients for analytics and Kafka do.
require "net/http"

EVENTS = Queue.new
Thread.new { loop { Net::HTTP.post(URI("http://#{ENV.fetch('BROKERS')}:4318/"), EVENTS.pop) } }

def score = 600_000.times.sum { |number| number * number }
def score_all = 1_000_000.times { |user| EVENTS << "user #{user} #{score}" }

if defined?(Sidekiq)
  class Job
    include Sidekiq::Worker
    def perform = score_all
  end
  Sidekiq.configure_server { |config| config.on(:startup) { $stdout.syswrite("ready\n") } }
end
