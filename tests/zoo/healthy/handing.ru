require_relative "handing_job"

run lambda { |request|
  score_all if request["PATH_INFO"] == "/score"
  [200, { "Content-Length" => "2" }, ["ok"]]
}
