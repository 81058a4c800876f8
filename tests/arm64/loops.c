// A loop that calls the C library. With an argument, it also writes to a file.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static char block[1 << 16];
static char *volatile start = block;

__attribute__((noinline)) static void scan(int file) {
  while (!memchr(start, 1, sizeof block) && (file < 0 || pwrite(file, "row\n", 4, 0) > 0)) {}
}

int main(int count, char **words) { scan(count > 1 ? open(words[1], O_WRONLY | O_CREAT, 0600) : -1); }
