// A busy server and its client in one thread. A request is 20 µs of arithmetic and four system calls on a TCP connection.
// Each second it prints the nanoseconds in the calls and in the arithmetic, so that their ratio does not depend on how fast
// the machine is just then. A long pause is its CPU limit, or another process, and is left out.
#include <arpa/inet.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long nanos(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, length) || listen(listener, 1) || getsockname(listener, (void *)&address, &length) ||
      connect(client, (void *)&address, length))
    return 1;
  int server = accept(listener, 0, 0);
  char message[200] = {0};
  for (long printed = nanos(), in_calls = 0, in_arithmetic = 0;;) {
    long began = nanos();
    for (unsigned long round = 0, value = 1; round < 18000; round++) {
      value = value * 31 + round;
      __asm__ volatile("" : "+r"(value));
    }
    long computed = nanos();
    if (write(client, message, sizeof message) < 0 || read(server, message, sizeof message) < 0 ||
        write(server, message, sizeof message) < 0 || read(client, message, sizeof message) < 0)
      return 1;
    long now = nanos();
    if (now - began < 200000) in_calls += now - computed, in_arithmetic += computed - began;
    if (now - printed > 1000000000) {
      printf("%ld %ld\n", in_calls, in_arithmetic);
      fflush(stdout);
      printed = now;
    }
  }
}
