# A new process for each connection. /stick traps that process.
use strict;
use IO::Socket::INET;

$SIG{CHLD} = "IGNORE";
my $server = IO::Socket::INET->new(LocalPort => 8080, Listen => 128) or die "cannot listen: $!";
while (1) {
    my $client = $server->accept or next;
    next if fork // 1;
    while (sysread $client, my $request, 4096) {
        my (undef, $path) = split " ", $request;
        1 while $path eq "/stick";
        my $sum = 0;
        $sum += $_ for 1 .. ($path eq "/heavy" ? 1_500_000 : 1_500);
        syswrite $client, "HTTP/1.1 200 OK\r\nContent-Length: 2000\r\n\r\n" . "x" x 2000;
    }
    exit;
}
