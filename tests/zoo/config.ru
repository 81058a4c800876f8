require_relative "work"

run lambda { |env|
  work(env["PATH_INFO"])
  [200, { "Content-Length" => "2000" }, ["x" * 2000]]
}
