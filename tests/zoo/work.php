<?php
// A page for php-fpm, or from the command line a consumer of Redis.
function used_millis(): float
{
    $usage = getrusage();
    return ($usage["ru_utime.tv_sec"] + $usage["ru_stime.tv_sec"]) * 1e3
        + ($usage["ru_utime.tv_usec"] + $usage["ru_stime.tv_usec"]) / 1e3;
}

function work(string $request): void
{
    $word = explode(" ", trim($request, "/"))[0];
    while ($word === "loop") {
    }
    $end = used_millis() + (["light" => 4, "heavy" => 40, "slow" => 250][$word] ?? 0.2);
    while (used_millis() < $end) {
        md5(str_repeat("x", 50000));
    }
}

set_time_limit(0);
if (PHP_SAPI === "cli") {
    $redis = new Redis();
    $redis->connect(getenv("BROKERS"));
    echo "ready\n";
    while (true) {
        work($redis->brPop([getenv("QUEUE")], 30)[1] ?? "");
    }
}
work($_SERVER["REQUEST_URI"]);
header("Content-Length: 2000");
echo str_repeat("x", 2000);
