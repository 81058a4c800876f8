// A loop that notes the short pauses in which the kernel took the CPU from it. Each second it prints their sum and its
// own CPU time, in nanoseconds. A long pause is its CPU limit, or another process.
#include <stdio.h>
#include <time.h>

static long nanos(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  for (long last = nanos(CLOCK_MONOTONIC), printed = last, lost = 0;;) {
    long now = nanos(CLOCK_MONOTONIC);
    if (now - last > 500 && now - last < 200000) lost += now - last;
    if (now - printed > 1000000000) {
      printf("%ld %ld\n", lost, nanos(CLOCK_PROCESS_CPUTIME_ID));
      fflush(stdout);
      now = printed = nanos(CLOCK_MONOTONIC);
    }
    last = now;
  }
}
