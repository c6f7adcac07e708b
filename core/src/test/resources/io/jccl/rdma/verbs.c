/* A fake libibverbs, whose devices connect the threads of one process.
 *
 * It is as strict as a real adapter: it checks keys, bounds and the depth of each queue, and reads
 * a request's memory only when the request is due. Tests control it through the variables below.
 * Each misuse of the API is printed and counted in `violations`. */
#define _GNU_SOURCE
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#undef ibv_query_port

/* Set by tests. */
long delay_micros;        /* the maximum delay of a request, and again of its completion */
long failing_status;      /* if not 0, the status of the next request with data */
long overstated_bytes;    /* added to the length in each immediate value that arrives */
long frozen;              /* while set, no request is executed */
long holds_reads;         /* the same for reads only */
long is_switch_down;      /* while set, a queue pair reaches only itself */
long max_inline = 256, has_dma_buf, has_peer_memory, misroutes_gpu_dma;
long source_start, source_end, target_start, target_end;

/* Read by tests. */
long violations, objects, registered_bytes, arms, events;
long data_requests, inline_requests, control_writes, source_bytes, target_bytes, pairs_used;
long granted_requests; /* the data requests that bypass the ring buffer */
long plain_writes, read_requests, slot_headers, slot_credits; /* of slot-to-slot messages */
long last_timeout, last_retries, last_level, last_class, last_gid_index, last_is_global;
long last_pkey_index;
long relaxed_regions, strict_regions; /* the registrations with and without relaxed ordering */

enum { TABLE_SIZE = 1024, GPU_BYTES = 4 << 20 };

/* Ports of the same network can reach each other. If a device has a port that is down, it is the
 * last port. */
static const struct model {
  const char *name;
  int network, is_ethernet, speed, ports, has_port_down, open_error;
} models[] = {
    {"roce0", 1, 1, 32, 1, 0, 0},  {"roce1", 1, 1, 32, 1, 0, 0},
    {"slow0", 1, 1, 1, 1, 0, 0},   {"island0", 2, 1, 32, 1, 0, 0},
    {"down0", 1, 1, 32, 1, 1, 0},  {"ib0", 3, 0, 64, 2, 1, 0},
    {"shut0", 1, 1, 32, 1, 0, EACCES},
    {"rail0", 10, 1, 32, 1, 0, 0}, {"rail1", 11, 1, 32, 1, 0, 0},
    {"rail2", 12, 1, 32, 1, 0, 0}, {"rail3", 13, 1, 32, 1, 0, 0},
    {"stuck0", 1, 1, 32, 1, 0, 0}, /* It looks healthy, but has no protection domain to give. */
};
enum { MODELS = sizeof models / sizeof *models };
static struct ibv_device devices[MODELS];
static int is_unplugged[MODELS];

/* Read by tests: the bytes that each model has written to other queue pairs. */
long sent_bytes[MODELS];

struct context {
  struct ibv_context base;
  int model, event_writer;
};

struct channel {
  struct ibv_comp_channel base;
  int writer;
};

struct region {
  struct ibv_mr base;
  int access;
};

struct queue {
  struct ibv_cq base;
  int is_armed;
  long added, taken;
  struct ibv_wc entries[];
};

struct request {
  struct ibv_send_wr work;
  struct ibv_sge sges[2];
  char inlined[256];
  long due;
  int status;
};

struct pair {
  struct ibv_qp base;
  struct ibv_qp_cap caps;
  struct ibv_qp_attr path;
  long posted, sent, completed, reaped, receives, data_requests;
  uint64_t receive_id;
  int pkey_index;
  struct request requests[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_posted = PTHREAD_COND_INITIALIZER;
static struct context *contexts[TABLE_SIZE];
static struct region *regions[TABLE_SIZE];
static struct pair *pairs[TABLE_SIZE];
static unsigned serial = 1, seed = 1;
static int is_fork_safe;

/* The CPU cannot touch `gpu_address`. Adapters and tests access its bytes at `gpu_bytes`. */
long gpu_address;
char gpu_bytes[GPU_BYTES];
static char misrouted_bytes[GPU_BYTES];

static void unlock(int *unused) {
  (void)unused;
  pthread_mutex_unlock(&lock);
}
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

/* Stores an object in a table. Yields a unique number, which modulo the table size is its index. */
#define INSERT(table, object)                      \
  ({                                               \
    while (table[++serial % TABLE_SIZE]) continue; \
    table[serial % TABLE_SIZE] = object;           \
    serial;                                        \
  })

static int violation(const char *what) {
  fprintf(stderr, "verbs misused: %s\n", what);
  violations++;
  return EINVAL;
}

static void *new_object(size_t bytes) {
  __atomic_fetch_add(&objects, 1, __ATOMIC_SEQ_CST);
  return calloc(1, bytes);
}

static int free_object(void *object) {
  __atomic_fetch_sub(&objects, 1, __ATOMIC_SEQ_CST);
  free(object);
  return 0;
}

static void *fail_with(int error) {
  errno = error;
  return NULL;
}

static int model_of(struct ibv_context *context) { return ((struct context *)context)->model; }

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static long random_due_time(void) {
  return delay_micros ? now() + rand_r(&seed) % delay_micros : 0;
}

/* Memory. */

static int is_on_gpu(uint64_t address) { return address - gpu_address < GPU_BYTES; }

static char *translate(struct ibv_pd *domain, uint32_t key, uint64_t at, size_t bytes, int access) {
  struct region *region = regions[key % TABLE_SIZE];
  if (!region || region->base.lkey != key || region->base.pd != domain ||
      (region->access & access) != access || at < (uint64_t)region->base.addr ||
      at + bytes > (uint64_t)region->base.addr + region->base.length) {
    violation("memory that is not registered for this access");
    return NULL;
  }
  return is_on_gpu(at) ? (misroutes_gpu_dma ? misrouted_bytes : gpu_bytes) + (at - gpu_address)
                       : (char *)at;
}

static struct ibv_mr *register_region(struct ibv_pd *domain, uint64_t address, size_t bytes,
                                      int access) {
  LOCKED;
  struct rlimit limit;
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur != limit.rlim_max && registered_bytes + bytes > limit.rlim_cur)
    return fail_with(limit.rlim_cur ? ENOMEM : EPERM);
  struct region *region = new_object(sizeof *region);
  uint32_t key = INSERT(regions, region);
  *region = (struct region){{domain->context, domain, (void *)address, bytes, 0, key, key}, access};
  registered_bytes += bytes;
  ++*(access & IBV_ACCESS_RELAXED_ORDERING ? &relaxed_regions : &strict_regions);
  return &region->base;
}

/* The limit only applies once a test has lowered it. A negative value removes it. */
void limit_locked_memory(long bytes) {
  struct rlimit limit;
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = bytes < 0 ? limit.rlim_max : (rlim_t)bytes;
  setrlimit(RLIMIT_MEMLOCK, &limit);
}

int ibv_fork_init(void) {
  is_fork_safe = 1;
  return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *address, size_t bytes, uint64_t iova,
                                unsigned access) {
  if (iova != (uint64_t)address) return fail_with(violation("an iova that is not the address"));
  if (!is_fork_safe) return fail_with(violation("a registration before ibv_fork_init"));
  return is_on_gpu(iova) && !has_peer_memory ? fail_with(EFAULT)
                                             : register_region(domain, iova, bytes, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t bytes,
                                 uint64_t iova, int descriptor, int access) {
  if (offset || descriptor < 0 || !is_on_gpu(iova)) return fail_with(violation("a wrong dma-buf"));
  return has_dma_buf ? register_region(domain, iova, bytes, access) : fail_with(EOPNOTSUPP);
}

int ibv_dereg_mr(struct ibv_mr *region) {
  LOCKED;
  regions[region->lkey % TABLE_SIZE] = NULL;
  registered_bytes -= region->length;
  return free_object(region);
}

/* Completions. */

static void add_completion(struct ibv_cq *base, struct ibv_wc completion) {
  struct queue *queue = (struct queue *)base;
  if (queue->added - queue->taken == base->cqe) {
    violation("a completion queue overflows");
    return;
  }
  queue->entries[queue->added++ % base->cqe] = completion;
  if (queue->is_armed && write(((struct channel *)base->channel)->writer, &base, sizeof base) < 0)
    violation("an event is lost");
  events += queue->is_armed;
  queue->is_armed = 0;
}

static struct pair *find_pair(uint32_t number) {
  struct pair *pair = pairs[number % TABLE_SIZE];
  return pair && pair->base.qp_num == number ? pair : NULL;
}

static int poll_queue(struct ibv_cq *base, int max_count, struct ibv_wc *completions) {
  LOCKED;
  struct queue *queue = (struct queue *)base;
  int count = 0;
  for (; count < max_count && queue->taken < queue->added; count++) {
    completions[count] = queue->entries[queue->taken++ % base->cqe];
    if (!(completions[count].opcode & IBV_WC_RECV)) find_pair(completions[count].qp_num)->reaped++;
  }
  return count;
}

static int arm_queue(struct ibv_cq *queue, int solicited_only) {
  LOCKED;
  ((struct queue *)queue)->is_armed = !solicited_only;
  arms++;
  return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user,
                             struct ibv_comp_channel *channel, int vector) {
  struct ibv_cq *queue = new_object(sizeof(struct queue) + entries * sizeof(struct ibv_wc));
  *queue = (struct ibv_cq){context, channel, user, .handle = vector, .cqe = entries};
  return queue;
}

int ibv_destroy_cq(struct ibv_cq *queue) {
  LOCKED;
  for (int i = 0; i < TABLE_SIZE; i++)
    if (pairs[i] && pairs[i]->base.send_cq == queue) return violation("a queue is still in use");
  if (queue->comp_events_completed) return violation("an event is not acknowledged");
  return free_object(queue);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **user) {
  if (read(channel->fd, queue, sizeof *queue) < 0) return -1;
  *user = (*queue)->cq_context;
  (*queue)->comp_events_completed++;
  return 0;
}

void ibv_ack_cq_events(struct ibv_cq *queue, unsigned count) {
  queue->comp_events_completed -= count;
}

/* Requests. */

static int can_reach(struct pair *from, struct pair *to) {
  int model = model_of(to->base.context), own = model_of(from->base.context);
  const struct ibv_ah_attr *route = &from->path.ah_attr;
  if (is_switch_down && from != to) return 0;
  return models[model].network == models[own].network && !is_unplugged[model] &&
         !is_unplugged[own] && to->path.dest_qp_num == from->base.qp_num &&
         to->path.rq_psn == from->path.sq_psn && to->pkey_index == from->pkey_index &&
         (to->base.state == IBV_QPS_RTR || to->base.state == IBV_QPS_RTS) &&
         (route->is_global ? route->grh.dgid.raw[15] : route->dlid) == model + 1;
}

static enum ibv_wc_status execute(struct pair *from, struct request *request) {
  struct ibv_send_wr *work = &request->work;
  struct pair *to = find_pair(from->path.dest_qp_num);
  int reads = work->opcode == IBV_WR_RDMA_READ;
  if (from->base.state != IBV_QPS_RTS) return IBV_WC_WR_FLUSH_ERR;
  if (!to || !can_reach(from, to)) return IBV_WC_RETRY_EXC_ERR;
  if (failing_status && work->num_sge) return __atomic_exchange_n(&failing_status, 0, 0);
  uint64_t remote = work->wr.rdma.remote_addr;
  char *inlined = request->inlined;
  for (struct ibv_sge *sge = request->sges; sge < request->sges + work->num_sge; sge++) {
    char *local = work->send_flags & IBV_SEND_INLINE
                      ? inlined
                      : translate(from->base.pd, sge->lkey, sge->addr, sge->length,
                                  reads ? IBV_ACCESS_LOCAL_WRITE : 0);
    char *target = translate(to->base.pd, work->wr.rdma.rkey, remote, sge->length,
                             reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
    if (!local || !target) return local ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR;
    memmove(reads ? local : target, reads ? target : local, sge->length);
    if ((long)sge->addr >= source_start && (long)sge->addr < source_end)
      source_bytes += sge->length;
    if ((long)remote >= target_start && (long)remote < target_end) target_bytes += sge->length;
    if (to != from) sent_bytes[model_of(from->base.context)] += sge->length;
    remote += sge->length;
    inlined += sge->length;
  }
  if (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    if (to->receives-- <= 0) violation("a write that the receiver is not ready for");
    add_completion(to->base.recv_cq,
                   (struct ibv_wc){to->receive_id, .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                                   .imm_data = work->imm_data + overstated_bytes});
  }
  return IBV_WC_SUCCESS;
}

/* Executes and completes the requests that are due. Returns whether any are left. */
static int advance(struct pair *pair) {
  struct request *request;
  while (!frozen && pair->sent < pair->posted &&
         (request = &pair->requests[pair->sent % pair->caps.max_send_wr])->due <= now() &&
         !(holds_reads && request->work.opcode == IBV_WR_RDMA_READ)) {
    request->status = execute(pair, request);
    request->due = random_due_time();
    if (request->status) pair->base.state = IBV_QPS_ERR;
    pair->sent++;
  }
  while (pair->completed < pair->sent &&
         (request = &pair->requests[pair->completed % pair->caps.max_send_wr])->due <= now()) {
    add_completion(pair->base.send_cq, (struct ibv_wc){request->work.wr_id, request->status,
                                                       .qp_num = pair->base.qp_num});
    pair->completed++;
  }
  return pair->completed < pair->posted;
}

static void *progress_thread(void *unused) {
  for (;; usleep(50)) {
    LOCKED;
    int busy = 0;
    for (int i = 0; i < TABLE_SIZE; i++) busy |= pairs[i] && advance(pairs[i]);
    if (!busy) pthread_cond_wait(&work_posted, &lock);
  }
  return unused;
}

static void count_request(struct pair *pair, const struct ibv_send_wr *work) {
  unsigned kind = work->imm_data >> 28; /* of ImmediateData.java */
  if (work->opcode != IBV_WR_RDMA_WRITE_WITH_IMM) {
    ++*(work->opcode == IBV_WR_RDMA_READ ? &read_requests : &plain_writes);
  } else if (kind >= 6) {
    ++*(kind == 8 ? &slot_credits : &slot_headers);
  } else if (work->imm_data & 0xfffff) {
    data_requests++;
    granted_requests += kind == 3;
    inline_requests += !!(work->send_flags & IBV_SEND_INLINE);
    pairs_used += !pair->data_requests++;
  } else {
    control_writes++;
  }
}

static int post_send(struct ibv_qp *base, struct ibv_send_wr *work, struct ibv_send_wr **bad) {
  LOCKED;
  struct pair *pair = (struct pair *)base;
  *bad = work;
  if (pair->posted - pair->reaped == pair->caps.max_send_wr) return violation("a full send queue");
  if (work->next || work->num_sge > (int)pair->caps.max_send_sge ||
      !(work->send_flags & IBV_SEND_SIGNALED) || base->state < IBV_QPS_RTS)
    return violation("an unsupported work request");
  struct request *request = &pair->requests[pair->posted % pair->caps.max_send_wr];
  request->work = *work;
  request->due = random_due_time();
  for (size_t i = 0, bytes = 0; i < (size_t)work->num_sge; bytes += work->sg_list[i++].length) {
    struct ibv_sge sge = request->sges[i] = work->sg_list[i];
    if (!sge.length) return violation("an empty SGE");
    if (!(work->send_flags & IBV_SEND_INLINE)) continue;
    if (bytes + sge.length > pair->caps.max_inline_data) return violation("too much is inline");
    memcpy(request->inlined + bytes, (void *)sge.addr, sge.length);
  }
  pair->posted++;
  count_request(pair, work);
  if (advance(pair)) pthread_cond_signal(&work_posted);
  return 0;
}

static int post_receive(struct ibv_qp *base, struct ibv_recv_wr *work, struct ibv_recv_wr **bad) {
  LOCKED;
  struct pair *pair = (struct pair *)base;
  for (; (*bad = work); work = work->next) {
    if (++pair->receives > pair->caps.max_recv_wr) return violation("a full receive queue");
    pair->receive_id = work->wr_id;
  }
  return 0;
}

/* Queue pairs. */

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *init) {
  LOCKED;
  if (init->cap.max_inline_data > max_inline || init->qp_type != IBV_QPT_RC)
    return fail_with(EINVAL);
  struct pair *pair = new_object(sizeof *pair + init->cap.max_send_wr * sizeof(struct request));
  pair->base = (struct ibv_qp){domain->context, NULL, domain, init->send_cq, init->recv_cq,
                               .qp_num = INSERT(pairs, pair)};
  pair->caps = init->cap;
  return &pair->base;
}

int ibv_modify_qp(struct ibv_qp *base, struct ibv_qp_attr *attr, int mask) {
  LOCKED;
  struct pair *pair = (struct pair *)base;
  if (!(mask & IBV_QP_STATE) ||
      (attr->qp_state != IBV_QPS_ERR && attr->qp_state != base->state + 1))
    return violation("a state out of order");
  base->state = attr->qp_state;
  if (mask & IBV_QP_AV) {
    pair->path = *attr;
    last_level = attr->ah_attr.sl;
    last_class = attr->ah_attr.grh.traffic_class;
    last_gid_index = attr->ah_attr.grh.sgid_index;
    last_is_global = attr->ah_attr.is_global;
  }
  if (mask & IBV_QP_PKEY_INDEX) last_pkey_index = pair->pkey_index = attr->pkey_index;
  if (mask & IBV_QP_SQ_PSN) pair->path.sq_psn = attr->sq_psn;
  if (mask & IBV_QP_TIMEOUT) last_timeout = attr->timeout;
  if (mask & IBV_QP_RETRY_CNT) last_retries = attr->retry_cnt;
  return 0;
}

int ibv_destroy_qp(struct ibv_qp *pair) {
  LOCKED;
  pairs[pair->qp_num % TABLE_SIZE] = NULL;
  return free_object(pair);
}

/* Devices. */

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, progress_thread, NULL);
  gpu_address = (long)mmap(NULL, GPU_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

struct ibv_device **ibv_get_device_list(int *count) {
  struct ibv_device **list = new_object((MODELS + 1) * sizeof *list);
  for (int i = 0; i < MODELS; i++) list[i] = &devices[i];
  if (count) *count = MODELS;
  return list;
}

void ibv_free_device_list(struct ibv_device **list) { free_object(list); }

const char *ibv_get_device_name(struct ibv_device *device) { return models[device - devices].name; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  LOCKED;
  int fds[2], model = device - devices;
  if (models[model].open_error) return fail_with(models[model].open_error);
  if (pipe(fds)) return NULL;
  struct context *context = new_object(sizeof *context);
  *context = (struct context){{device,
                               {.poll_cq = poll_queue,
                                .req_notify_cq = arm_queue,
                                .post_send = post_send,
                                .post_recv = post_receive},
                               .cmd_fd = INSERT(contexts, context), .async_fd = fds[0]},
                              model, fds[1]};
  return &context->base;
}

int ibv_close_device(struct ibv_context *context) {
  LOCKED;
  contexts[context->cmd_fd % TABLE_SIZE] = NULL;
  close(context->async_fd);
  close(((struct context *)context)->event_writer);
  return free_object(context);
}

/* Takes the first port of the nth model down, or with ~n, brings it back. */
void unplug(long n) {
  LOCKED;
  int model = n < 0 ? ~n : n;
  struct ibv_async_event event = {{.port_num = 1},
                                  n < 0 ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR};
  is_unplugged[model] = n >= 0;
  for (int i = 0; i < TABLE_SIZE; i++)
    if (contexts[i] && contexts[i]->model == model &&
        write(contexts[i]->event_writer, &event, sizeof event) < 0)
      violation("an event is lost");
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
  return read(context->async_fd, event, sizeof *event) < 0 ? -1 : 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) { (void)event; }

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
  *attr = (struct ibv_device_attr){.phys_port_cnt = models[model_of(context)].ports};
  return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr) {
  int n = model_of(context);
  int is_down = is_unplugged[n] || (models[n].has_port_down && port == models[n].ports);
  *(struct ibv_port_attr *)attr = (struct ibv_port_attr){
      .state = is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
      .active_mtu = IBV_MTU_4096,
      .pkey_tbl_len = models[n].is_ethernet ? 1 : 128,
      .lid = models[n].is_ethernet ? 0 : n + 1,
      .active_width = 2,
      .active_speed = models[n].speed,
      .link_layer = models[n].is_ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND};
  return 0;
}

/* As on Mellanox adapters: RoCE v1 and v2 for the link-local address, then for the IPv4 address.
 * Then RoCE v2 for a routable IPv6 address, and for a second IPv4 address. */
ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t capacity, uint32_t flags, size_t entry_size) {
  int n = model_of(context), count = models[n].is_ethernet ? 6 : models[n].ports;
  if (flags || entry_size != sizeof *entries || capacity < (size_t)count ||
      capacity * entry_size > UINT16_MAX)
    return -EINVAL;
  for (int i = 0; i < count; i++) {
    union ibv_gid local = {.raw = {0xfe, 0x80, [15] = n + 1}};
    union ibv_gid ipv4 = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, n + 1}};
    union ibv_gid ipv6 = {.raw = {0x20, 0x01, 0x0d, 0xb8, [15] = n + 1}};
    union ibv_gid second = {.raw = {[10] = 0xff, 0xff, 198, 51, 100, n + 1}};
    union ibv_gid gids[] = {local, local, ipv4, ipv4, ipv6, second};
    int version = i % 2 || i > 3 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    entries[i] = models[n].is_ethernet
                     ? (struct ibv_gid_entry){gids[i], i, 1, version, 0}
                     : (struct ibv_gid_entry){local, 0, i + 1, IBV_GID_TYPE_IB, 0};
  }
  return count;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  if (strcmp(models[model_of(context)].name, "stuck0") == 0) return fail_with(EIO);
  struct ibv_pd *domain = new_object(sizeof *domain);
  domain->context = context;
  return domain;
}

int ibv_dealloc_pd(struct ibv_pd *domain) {
  LOCKED;
  for (int i = 0; i < TABLE_SIZE; i++)
    if ((regions[i] && regions[i]->base.pd == domain) || (pairs[i] && pairs[i]->base.pd == domain))
      return violation("a domain is still in use");
  return free_object(domain);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
  int fds[2];
  if (pipe(fds)) return NULL;
  struct channel *channel = new_object(sizeof *channel);
  *channel = (struct channel){{context, fds[0], 0}, fds[1]};
  return &channel->base;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
  close(channel->fd);
  close(((struct channel *)channel)->writer);
  return free_object(channel);
}

const char *ibv_port_state_str(enum ibv_port_state state) {
  return state == IBV_PORT_ACTIVE ? "active" : "down";
}

const char *ibv_event_type_str(enum ibv_event_type type) {
  return type == IBV_EVENT_PORT_ERR ? "port error" : "port active";
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
  return status == IBV_WC_RETRY_EXC_ERR    ? "transport retry counter exceeded"
         : status == IBV_WC_REM_ACCESS_ERR ? "remote access error"
                                           : "another error";
}
