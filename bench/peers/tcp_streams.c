// Times what plain TCP on loopback needs for the bytes of an all-reduce of 2 ranks, in which each
// rank sends the call's bytes and receives as many. No GPU takes part.
//
// A long call is spread over STREAMS sockets in each direction, with a thread at each end of each.
// A short one has one socket in each direction, and a rank's thread sends and then polls.
// usage: tcp_streams STREAMS TASK_FILE
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

#include "gpu_tasks.h"

enum { RANKS = 2, MAX_STREAMS = 64, MAX_SHORT_BYTES = 64 << 10 };

// One end of a stream. Rank r has the sending end 2 * r and the receiving end 2 * r + 1.
typedef struct {
  int socket;
  char *buffer;
} End;

static End ends[MAX_STREAMS][2 * RANKS];
static int streams;
static pthread_barrier_t together;

static void connect_ends(End *sender, End *receiver) {
  struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void *)&address, length) || listen(listener, 1));
  CHECK(getsockname(listener, (void *)&address, &length));
  sender->socket = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(setsockopt(sender->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
  CHECK(connect(sender->socket, (void *)&address, length));
  CHECK((receiver->socket = accept(listener, NULL, NULL)) < 0);
}

static void move(const End *end, int sends, size_t bytes, int flags) {
  for (size_t at = 0; at < bytes;) {
    ssize_t moved = sends ? send(end->socket, end->buffer + at, bytes - at, 0)
                          : recv(end->socket, end->buffer + at, bytes - at, flags);
    CHECK(moved == 0 || (moved < 0 && errno != EAGAIN));
    if (moved > 0) at += moved;
  }
}

static void make_calls(int stream, int index, size_t bytes, int calls) {
  const End *end = &ends[stream][index];
  int sends = index % 2 == 0;
  for (int call = 0; call < calls; call++) {
    if (bytes > MAX_SHORT_BYTES) {
      move(end, sends, bytes / streams, 0);
    } else if (stream == 0 && sends) {
      move(end, 1, bytes, 0);
      move(end + 1, 0, bytes, MSG_DONTWAIT);
    }
  }
  pthread_barrier_wait(&together);
}

static void *serve(void *argument) {
  int stream = (size_t)argument / (2 * RANKS), index = (size_t)argument % (2 * RANKS);
  ends[stream][index].buffer = memset(malloc(max_bytes), 1, max_bytes);
  pthread_barrier_wait(&together);
  for (const Task *task = tasks; task < tasks + task_count; task++) {
    make_calls(stream, index, task->bytes, task->untimed_calls);
    for (int batch = 0; batch < task->batches; batch++) {
      double start = now();
      make_calls(stream, index, task->bytes, task->calls);
      if (!argument) printf("@ %s %.4f\n", task->key, (now() - start) / task->calls * 1e6);
    }
  }
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3 || (streams = atoi(argv[1])) < 1 || streams > MAX_STREAMS) {
    errx(2, "the arguments must be a number of streams, up to %d, and a file of tasks", MAX_STREAMS);
  }
  read_tasks(argv[2]);
  for (int stream = 0; stream < streams; stream++) {
    connect_ends(&ends[stream][0], &ends[stream][3]);
    connect_ends(&ends[stream][2], &ends[stream][1]);
  }
  size_t count = streams * 2 * RANKS;
  pthread_t threads[count];
  CHECK(pthread_barrier_init(&together, NULL, count));
  for (size_t i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, serve, (void *)i));
  for (size_t i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL));
}
