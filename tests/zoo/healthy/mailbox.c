// Once this replica leads, a thread polls a mailbox without a pause. The network's thread puts each request there.
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static atomic_int is_full;
static char mailbox[512];
static const char ANSWER[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok";

static void *engine(void *unused) {
  for (;;)
    if (is_full) memset(mailbox, 0, sizeof mailbox), is_full = 0;
  return unused;
}

int main(void) {
  int listener = socket(AF_INET, SOCK_STREAM, 0), leads = 0;
  struct sockaddr_in address = {AF_INET, htons(8080)};
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
  for (pthread_t thread;;) {
    int client = accept(listener, NULL, NULL);
    if (read(client, mailbox, sizeof mailbox - 1) > 0) {
      if (!leads && !strncmp(mailbox, "GET /lead", 9)) leads = !pthread_create(&thread, NULL, engine, NULL);
      for (is_full = leads; is_full;) usleep(1000);
      send(client, ANSWER, sizeof ANSWER - 1, MSG_NOSIGNAL);
    }
    close(client);
  }
}
