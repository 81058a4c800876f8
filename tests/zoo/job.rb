# A job for Sidekiq.
require_relative "work"

class Job
  include Sidekiq::Worker

  def perform(body) = work(body)
end

Sidekiq.configure_server do |config|
  config.logger.level = Logger::WARN
  config.on(:startup) { $stdout.syswrite("ready\n") }
end
