// Endless loops, long computations, and threads that spin by design. It compiles as C++ too.
#include <math.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))
static volatile long total, is_done;

SEPARATE void drain(void) {
  int ends[2];
  char byte = 0;
  if (pipe(ends) || close(ends[1])) return;
  while (read(ends[0], &byte, 1) >= 0 && byte != '\n') {}
}

SEPARATE void parse(void) {
  const char *volatile at = "key=value;;next";
  while (*at) at += strcspn(at, ";");
}

SEPARATE void count(void) {
  while (total >= 0) __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
}

// Its progress is only in vector registers.
SEPARATE void orbit(void) {
  double x = 1, speed = 0;
  for (double time = 0; time < 1e12; time += 1e-3) x += (speed -= x * 1e-3) * 1e-3;
  total = (long)x;
}

SEPARATE void series(void) {
  double sum = 0;
  for (double term = 1; sum < 1e6; term++) sum += fabs(sin(term)) / term;
  total = (long)sum;
}

SEPARATE void multiply(void) {
  enum { SIZE = 200 };
  static float a[SIZE][SIZE], b[SIZE][SIZE];
  for (int i = 0; i < SIZE; i++) a[i][i] = 1;
  for (long round = 0; round < 1L << 40; round++)
    for (int i = 0; i < SIZE; i++)
      for (int k = 0; k < SIZE; k++)
        for (int j = 0; j < SIZE; j++) b[i][j] += a[i][k] * a[k][j];
  total = (long)b[total][total];
}

// An outer counter in the heap, which changes once in some milliseconds, around rounds that are all alike.
SEPARATE void rounds(void) {
  volatile long *done = (volatile long *)calloc(1 << 16, 8) + 30000;
  for (; *done >= 0; ++*done)
    for (volatile int step = 0; step < 100; step++)
      for (volatile int inner = 0; inner < 10000; inner++) {}
}

static void *count_in_thread(void *unused) {
  count();
  return unused;
}

SEPARATE void await_worker(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, count_in_thread, NULL);
  while (!is_done) {}
}

// As a rank does at a barrier, or a reader of another process's ring.
SEPARATE void poll_shared(void) {
  volatile long *flag = (volatile long *)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  while (!*flag) {}
}

SEPARATE void poll_datagrams(void) {
  struct sockaddr_in address = {AF_INET, htons(8080)};
  int receiver = socket(AF_INET, SOCK_DGRAM, 0);
  char message[64];
  if (bind(receiver, (struct sockaddr *)&address, sizeof address)) return;
  for (;;)
    if (recv(receiver, message, sizeof message, MSG_DONTWAIT) > 0) puts(message);
}

int main(int length, char **arguments) {
#define RUN(name) \
  if (length > 1 && !strcmp(arguments[1], #name)) name()
  RUN(drain); RUN(parse); RUN(count); RUN(orbit); RUN(series); RUN(multiply); RUN(rounds);
  RUN(await_worker); RUN(poll_shared); RUN(poll_datagrams);
  return 1;
}
