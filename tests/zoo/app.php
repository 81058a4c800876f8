<?php
// Run by PHP's own server as four processes that share one listening socket. /stick traps one of them.
set_time_limit(0);
$path = $_SERVER["REQUEST_URI"];
for ($i = $path === "/heavy" ? 200000 : 200; $i > 0 || $path === "/stick"; $i--) {
    md5("round $i");
}
header("Content-Length: 2000");
echo str_repeat("x", 2000);
