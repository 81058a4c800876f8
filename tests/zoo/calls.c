// A hot thread that makes one kind of system call between its rounds of computing. The argument names the kind.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[4096];
static int pair[2];
static volatile long total;

static void *compute(void *rounds) {
  for (long round = 0; round < (long)rounds; round++) total++;
  return NULL;
}

static void *chatter(void *unused) {
  while (write(pair[0], "ping", 4) == 4 && read(pair[1], buffer, 4) == 4) usleep(50000);
  return unused;
}

static sem_t results;

static void *collect(void *unused) {
  while (!sem_wait(&results)) total = 0;
  return unused;
}

static void on_signal(int number) { total = number; }

static void *await_signals(void *unused) {
  while (pause()) {}
  return unused;
}

int main(int length, char **arguments) {
#define IS(name) !strcmp(arguments[1], name)
  char path[] = "/tmp/calls-XXXXXX";
  int file = mkstemp(path), wake = eventfd(0, 0), stat = open("/proc/self/stat", 0), random = open("/dev/urandom", 0);
  struct sockaddr_in nobody = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
  pthread_t thread;
  if (length < 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || ftruncate(file, 1 << 20)) return 1;
  volatile char *mapped = IS("mapped-file") ? mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : NULL;
  if (!mapped) unlink(path);
  if (IS("other-thread-talks")) pthread_create(&thread, NULL, chatter, NULL);
  if (IS("hand-over") && !sem_init(&results, 0, 0)) pthread_create(&thread, NULL, collect, NULL);
  if (IS("signal") && signal(SIGUSR1, on_signal) != SIG_ERR) pthread_create(&thread, NULL, await_signals, NULL);
  char log_path[] = "/tmp/calls-XXXXXX.log";
  int log = IS("log-file") || IS("data-file") ? mkostemps(log_path, 4, IS("log-file") ? O_APPEND : 0) : dup(1);
  for (long failed = 0;; compute((void *)(IS("log-flood") || IS("closed") ? 0L : IS("log") || IS("log-file") ? 15000000L : 3000000L))) {
    if (IS("closed")) failed += read(file + 99, buffer, 1) + write(file + 99, buffer, 1) + pread(file, buffer, 1, 1 << 21);
    if (IS("kernel-files")) failed += pread(stat, buffer, 99, 0) + read(random, buffer, 8);
    if (IS("wake-up")) eventfd_write(wake, 1);
    if (IS("try-again")) recv(pair[0], buffer, 9, MSG_DONTWAIT);
    if (IS("sleep")) usleep(10);
    if (IS("connect")) {
      int client = socket(AF_INET, SOCK_STREAM, 0);
      failed += connect(client, (struct sockaddr *)&nobody, sizeof nobody) + close(client);
    }
    if (IS("log") || IS("log-flood")) failed += write(IS("log") ? 1 : log, "one line\n", 9);
    if (IS("log-file") || IS("data-file")) failed += write(log, "one line\n", 9);
    if (IS("hand-over")) sem_post(&results);
    if (IS("signal")) pthread_kill(thread, SIGUSR1);
    if (IS("send")) send(pair[0], "ping", 4, 0), recv(pair[1], buffer, 4, 0);
    if (IS("fsync")) fsync(file);
    if (IS("fork") && !fork()) _exit(0);
    if (IS("fork")) wait(NULL);
    if (IS("short-threads")) pthread_create(&thread, NULL, compute, (void *)60000000L), pthread_join(thread, NULL);
    if (IS("io-uring")) syscall(SYS_io_uring_enter, -1, 0, 0, 0, NULL, 0);
    if (mapped)
      for (int round = 0; round < 50 << 20; round++) mapped[round & 0xfffff]++;
  }
}
