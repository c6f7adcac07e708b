/*
 * A network plug-in for tests, of the interface version -DVERSION. It runs over Unix sockets, and
 * is as awkward as the interface allows: connecting takes several calls, requests are often
 * refused, a send waits for its receive, data moves only in test(), and what a GPU receives is
 * visible only after a flush. It counts each breach of the interface's rules in `violations`.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { OK = 0, SYSTEM_ERROR = 2, INVALID_USAGE = 5, REMOTE_ERROR = 6 };
enum { HOST = 1, GPU = 2, DMA_BUF = 4 };
enum { WARN = 2, INFO = 3, TRACE = 5 };
enum { DEVICES = 4, MAX_REQUESTS = 8, MAX_REGISTRATIONS = 8, HANDLE_BYTES = 128 };

/* What tests set. `failing` holds the name of a function that returns an error. */
char failing[32];
atomic_long device_count = DEVICES, memory_kinds = HOST, max_bytes = 1 << 30, offload_type;
atomic_long sends_eagerly, never_connects, needs_gpu_context, misroutes_gpu_data;
atomic_long max_endpoints = 1 << 30; /* The making of any further one blocks. */

/* What tests read. `aborts` counts the comms that were closed with requests in flight. */
atomic_long violations, objects, aborts, starts, contexts, flushes, dma_bufs, gpu_bytes;
atomic_long device_bytes[DEVICES], last_gpu_address;
atomic_long endpoints; /* One for each thread and device that has listened or connected. */

typedef void (*Logger)(int, unsigned long, const char *, int, const char *, ...);
static Logger logger;
#define LOG(level, ...) logger(level, 0x11, __FILE__, __LINE__, __VA_ARGS__)

#define REQUIRE(rule)                                       \
  if (!(rule)) {                                            \
    violations++;                                           \
    fprintf(stderr, "%s: broken: %s\n", __func__, #rule);   \
    return INVALID_USAGE;                                   \
  }

#define FAIL_IF_TOLD(function)                              \
  if (!strcmp(failing, function)) {                         \
    LOG(WARN, "NET/Mock %s was told to fail", function);    \
    return SYSTEM_ERROR;                                    \
  }

/* Starts a function that may call CUDA. */
#define ENTER(function)                                     \
  REQUIRE(!needs_gpu_context || has_gpu_context());         \
  FAIL_IF_TOLD(function)

/* Each of these adds its arguments to a parameter list only in some versions. */
#if VERSION >= 7
#define SINCE_7(...) __VA_ARGS__
#else
#define SINCE_7(...)
#endif
#if VERSION >= 10
#define SINCE_10(...) __VA_ARGS__
#else
#define SINCE_10(...)
#endif
#if VERSION == 10
#define ONLY_10(...) __VA_ARGS__
#else
#define ONLY_10(...)
#endif
#if VERSION >= 11
#define SINCE_11(...) __VA_ARGS__
#else
#define SINCE_11(...)
#endif

#if VERSION >= 8
typedef size_t RangeSize;
#else
typedef int RangeSize;
#endif
#if VERSION >= 9
typedef size_t MessageSize;
#else
typedef int MessageSize;
#endif

typedef struct {
  const char *name, *pci_path;
  uint64_t guid;
  int memory_kinds;
#if VERSION >= 8
  int registers_globally;
#endif
#if VERSION >= 9
  int forces_flush;
#endif
  int megabits, port;
  float latency;
  int max_comms, max_grouped_receives;
  SINCE_7(int offload_type, offload_version;)
#if VERSION >= 9
  int merged_count, merged[VERSION >= 12 ? 8 : 4];
  size_t max_transfer_bytes, max_collective_bytes;
#endif
  SINCE_11(int max_multi_request;)
#if VERSION >= 12
  int16_t rail, plane;
#endif
} Properties;

typedef struct {
  char *start;
  size_t bytes;
  char *unflushed; /* Where GPU data waits for a flush. Null for host memory. */
} Registration;

typedef struct Comm Comm;

typedef struct {
  Comm *comm; /* Null while the request is free. */
  char *data;
  int room, length, moved, is_flush, is_done;
  char *flushed_from;
} Request;

struct Comm {
  int socket, device, sends, credits, attempts;
  atomic_int callers;
  Request requests[MAX_REQUESTS];
  Request *queue[MAX_REQUESTS]; /* The messages that have yet to move, oldest first. */
  int queued;
  Registration *registrations[MAX_REGISTRATIONS];
};

typedef struct {
  struct sockaddr_un address;
  int attempts;
  void *self; /* Shows whether a repeated connect() gets the same memory. */
} Handle;

_Static_assert(sizeof(Handle) <= HANDLE_BYTES, "a handle must fit");

static int has_gpu_context(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), *context = NULL;
  int (*get_current)(void **) = driver ? dlsym(driver, "cuCtxGetCurrent") : NULL;
  return get_current && get_current(&context) == 0 && context;
}

/* Takes the signal on which the JVM relies, and checks that libinfinipath and UCX would not. */
__attribute__((constructor)) static void read_environment(void) {
  if (getenv("MOCK_TAKES_SIGSEGV")) {
    signal(SIGSEGV, _exit);
    if (!getenv("IPATH_NO_BACKTRACE") || !getenv("UCX_ERROR_SIGNALS")) {
      abort();
    }
  }
  if (getenv("MOCK_FAILING")) {
    snprintf(failing, sizeof failing, "%s", getenv("MOCK_FAILING"));
  }
}

static void log_at_exit(void) { LOG(WARN, "NET/Mock logs while the process exits"); }

static int init(SINCE_11(void **context, uint64_t id, int *traffic_class, ) Logger log
                    SINCE_10(, void *profiler)) {
  logger = log;
  REQUIRE(VERSION >= 11 || starts == 0);
  SINCE_10(REQUIRE(profiler));
  if (starts++ == 0) {
    atexit(log_at_exit);
  }
  ENTER("init");
  LOG(INFO, "NET/Mock %s %d %.2f %ld %s %d %d %x", "formats", -1, 2.5, 1L << 40, "five", 6, 7, 255);
  LOG(TRACE, "NET/Mock traces");
  SINCE_11((void)id; REQUIRE(*traffic_class == -1); *context = &contexts; contexts++;)
  return OK;
}

static int devices(int *count) {
  *count = device_count;
  return OK;
}

static int properties(int device, Properties *out) {
  static const char *names[] = {"mock0", "mock1", "mock2", "mock3"};
  static const char *paths[] = {
      "/sys/devices/pci0000:a0/0000:a0:00.0/0000:a1:00.0", "/sys/devices/pci0000:a0/0000:a2:00.0",
      "/sys/devices/pci0000:b0/0000:b1:00.0/virtio3", NULL};
  REQUIRE(device >= 0 && device < device_count);
  memset(out, 0x55, sizeof *out);
  out->name = names[device];
  out->pci_path = paths[device];
  out->memory_kinds = memory_kinds;
  out->megabits = 100000;
  SINCE_7(out->offload_type = offload_type;)
#if VERSION >= 9
  out->max_transfer_bytes = out->max_collective_bytes = max_bytes;
#endif
  return OK;
}

static Comm *new_comm(int socket, int device, int sends) {
  Comm *comm = calloc(1, sizeof *comm);
  *comm = (Comm){.socket = socket, .device = device, .sends = sends};
  objects++;
  return comm;
}

static void use_endpoint(int device) {
  static _Thread_local int exists[DEVICES];
  long number = exists[device] ? 0 : ++endpoints;
  while (number > max_endpoints) usleep(1000);
  exists[device] = 1;
}

static int start_listening(SINCE_11(void *context, ) int device, Handle *handle, Comm **listener) {
  ENTER("listen");
  SINCE_11(REQUIRE(context == &contexts));
  REQUIRE(device >= 0 && device < device_count);
  use_endpoint(device);
  *handle = (Handle){.address.sun_family = AF_UNIX};
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  socklen_t length = sizeof handle->address;
  if (bind(fd, (void *)&handle->address, sizeof(sa_family_t)) || listen(fd, 1) ||
      getsockname(fd, (void *)&handle->address, &length)) {
    return SYSTEM_ERROR;
  }
  *listener = new_comm(fd, device, 0);
  return OK;
}

static int try_connect(SINCE_11(void *context, ) int device, ONLY_10(int *traffic_class, )
                           Handle *handle, Comm **comm SINCE_7(, void **offload)) {
  enum { AUTOMATIC_ADDRESS_BYTES = sizeof(sa_family_t) + 6 };
  ENTER("connect");
  SINCE_11(REQUIRE(context == &contexts));
  ONLY_10(REQUIRE(*traffic_class == -1));
  SINCE_7(REQUIRE(!*offload));
  REQUIRE(device >= 0 && device < device_count);
  REQUIRE(handle->attempts == 0 || handle->self == handle);
  use_endpoint(device);
  handle->self = handle;
  *comm = NULL;
  if (++handle->attempts < 3 || never_connects) {
    return OK;
  }
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  if (connect(fd, (void *)&handle->address, AUTOMATIC_ADDRESS_BYTES)) {
    close(fd);
    return REMOTE_ERROR;
  }
  *comm = new_comm(fd, device, 1);
  return OK;
}

static int try_accept(Comm *listener, Comm **comm SINCE_7(, void **offload)) {
  ENTER("accept");
  SINCE_7(REQUIRE(!*offload));
  int fd = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK);
  *comm = fd < 0 ? NULL : new_comm(fd, listener->device, 0);
  return OK;
}

static int add_registration(Comm *comm, char *start, size_t bytes, int kind, Registration **out) {
  REQUIRE((kind == HOST || kind == GPU) && (memory_kinds & kind));
  int i = 0;
  while (i < MAX_REGISTRATIONS && comm->registrations[i]) {
    i++;
  }
  REQUIRE(i < MAX_REGISTRATIONS);
  *out = comm->registrations[i] = malloc(sizeof **out);
  **out = (Registration){start, bytes, kind == GPU ? calloc(1, bytes) : NULL};
  objects++;
  if (kind == GPU) {
    last_gpu_address = (long)start;
  }
  return OK;
}

static int register_range(Comm *comm, char *start, RangeSize bytes, int kind, Registration **out) {
  ENTER(kind == GPU ? "regMr of a GPU" : "regMr");
  return add_registration(comm, start, bytes, kind, out);
}

static int register_dma_buf(Comm *comm, char *start, size_t bytes, int kind, uint64_t offset,
                            int fd, Registration **out) {
  ENTER("regMrDmaBuf");
  REQUIRE((memory_kinds & DMA_BUF) && kind == GPU && offset == 0);
  REQUIRE(fd >= 0 && close(dup(fd)) == 0);
  dma_bufs++;
  return add_registration(comm, start, bytes, kind, out);
}

static int index_of(Comm *comm, Registration *registration) {
  for (int i = 0; i < MAX_REGISTRATIONS; i++) {
    if (registration && comm->registrations[i] == registration) {
      return i;
    }
  }
  return -1;
}

static int deregister(Comm *comm, Registration *registration) {
  REQUIRE(index_of(comm, registration) >= 0);
  comm->registrations[index_of(comm, registration)] = NULL;
  free(registration->unflushed);
  free(registration);
  objects--;
  return OK;
}

static int new_request(Comm *comm, char *data, size_t bytes, Registration *range, Request **out) {
  REQUIRE(comm->callers == 0);
  REQUIRE(index_of(comm, range) >= 0);
  REQUIRE(data >= range->start && data + bytes <= range->start + range->bytes);
  REQUIRE(VERSION < 9 || bytes <= (size_t)max_bytes);
  int i = 0;
  while (i < MAX_REQUESTS && comm->requests[i].comm) {
    i++;
  }
  REQUIRE(i < MAX_REQUESTS);
  *out = &comm->requests[i];
  **out = (Request){.comm = comm, .data = data, .room = bytes};
  return OK;
}

static int refuses(Comm *comm) { return ++comm->attempts % 5 == 0; }

/* A receiver sends one byte of credit for each receive that it posts. */
static int take_credit(Comm *comm) {
  char credits[64];
  ssize_t count = recv(comm->socket, credits, sizeof credits, 0);
  comm->credits += count > 0 ? count : 0;
  return sends_eagerly || (comm->credits > 0 && comm->credits--);
}

static int start_send(Comm *comm, char *data, MessageSize bytes, int tag, Registration *range,
                      SINCE_10(void *profiled, ) Request **request) {
  FAIL_IF_TOLD("isend");
  REQUIRE(comm->sends && tag == 0 SINCE_10(&&!profiled));
  *request = NULL;
  if (refuses(comm) || !take_credit(comm)) {
    return OK;
  }
  int result = new_request(comm, data, bytes, range, request);
  if (result == OK) {
    (*request)->length = bytes;
    comm->queue[comm->queued++] = *request;
    device_bytes[comm->device] += bytes;
    gpu_bytes += range->unflushed ? bytes : 0;
  }
  return result;
}

static int start_receive(Comm *comm, int count, char **data, MessageSize *bytes, int *tags,
                         Registration **ranges, SINCE_10(void **profiled, ) Request **request) {
  FAIL_IF_TOLD("irecv");
  REQUIRE(!comm->sends && count == 1 && tags[0] == 0 SINCE_10(&&!profiled[0]));
  REQUIRE(*request == NULL); /* Another value would ask to skip the completion. */
  if (refuses(comm)) {
    return OK;
  }
  int result = new_request(comm, data[0], bytes[0], ranges[0], request);
  if (result == OK) {
    if (ranges[0]->unflushed) {
      (*request)->data = ranges[0]->unflushed + (data[0] - ranges[0]->start);
    }
    comm->queue[comm->queued++] = *request;
    send(comm->socket, "", 1, MSG_NOSIGNAL);
  }
  return result;
}

static int start_flush(Comm *comm, int count, char **data, int *bytes, Registration **ranges,
                       Request **request) {
  ENTER("iflush");
  REQUIRE(!comm->sends && count == 1 && ranges[0]->unflushed);
  int result = new_request(comm, data[0], bytes[0], ranges[0], request);
  if (result == OK) {
    (*request)->is_flush = 1;
    (*request)->flushed_from = ranges[0]->unflushed + (data[0] - ranges[0]->start);
    flushes++;
  }
  return result;
}

/* Moves some of the oldest message: first its length, and then its data. */
static int move(Comm *comm) {
  Request *request = comm->queue[0];
  int offset = request->moved - (int)sizeof(int);
  char *at = offset < 0 ? (char *)&request->length + request->moved : request->data + offset;
  size_t left = offset < 0 ? -offset : request->length - offset;
  ssize_t count =
      comm->sends ? send(comm->socket, at, left, MSG_NOSIGNAL) : recv(comm->socket, at, left, 0);
  if (count <= 0) {
    return count < 0 && errno == EAGAIN ? OK : REMOTE_ERROR;
  }
  request->moved += count;
  REQUIRE(request->moved < (int)sizeof(int) || request->length <= request->room);
  if (request->moved == (int)sizeof(int) + request->length) {
    request->is_done = 1;
    memmove(comm->queue, comm->queue + 1, --comm->queued * sizeof(Request *));
  }
  return OK;
}

static int test(Request *request, int *done, int *bytes) {
  FAIL_IF_TOLD("test");
  Comm *comm = request->comm;
  REQUIRE(comm);
  REQUIRE(comm->callers++ == 0);
  int result = OK;
  if (request->is_flush && request->moved++ == 1) {
    memcpy(request->data, request->flushed_from, misroutes_gpu_data ? 0 : request->room);
    request->is_done = 1;
  }
  for (int i = 0; i < 2 && result == OK && comm->queued > 0 && !request->is_done; i++) {
    result = move(comm);
  }
  *done = request->is_done;
  if (*done) {
    *bytes = request->length;
    request->comm = NULL;
  }
  comm->callers--;
  return result;
}

static int close_comm(Comm *comm) {
  int is_busy = 0;
  for (int i = 0; i < MAX_REQUESTS; i++) {
    is_busy |= comm->requests[i].comm != NULL;
  }
  for (int i = 0; i < MAX_REGISTRATIONS; i++) {
    REQUIRE(!comm->registrations[i]);
  }
  aborts += is_busy;
  close(comm->socket);
  free(comm);
  objects--;
  return OK;
}

static int close_send(Comm *comm) {
  REQUIRE(comm->sends);
  return close_comm(comm);
}

static int close_receive(Comm *comm) {
  FAIL_IF_TOLD("closeRecv");
  REQUIRE(!comm->sends);
  return close_comm(comm);
}

#if VERSION >= 11
static int finalize(void *context) {
  REQUIRE(context == &contexts && contexts-- > 0);
  return OK;
}
#endif

#define TABLE_OF(version) ncclNetPlugin_v##version
#define TABLE(version) TABLE_OF(version)

const void *TABLE(VERSION)[] = {
    "Mock",        init,        devices,        properties,       start_listening,
    try_connect,   try_accept,  register_range, register_dma_buf, deregister,
    start_send,    start_receive, start_flush,  test,             close_send,
    close_receive, close_comm,
    /* What follows the functions of an old version is not for jccl to call. */
    abort,         abort,       abort,          SINCE_11(finalize, ) abort};
