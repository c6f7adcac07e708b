// A network that holds every packet for a fixed time, for kernels that have no netem.
// usage: delay MICROSECONDS HOSTS OWNER_PID
// Makes the TUN devices port0, port1 and so on, and then goes to the background until the owner
// ends. A packet whose destination address ends in the byte n leaves by port n - 1.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_HOSTS = 32, MTU = 1500, QUEUE_LENGTH = 1 << 14, SECOND = 1000000000 };

typedef struct {
  int64_t due;
  int port, length;
  uint8_t bytes[MTU];
} Packet;

// All wait equally long, so packets fall due in the order in which they came.
static Packet queue[QUEUE_LENGTH];
static uint64_t received, sent;

static struct pollfd watched[MOST_HOSTS + 1];  // The ports, and then the owner.
static int hosts;
static int64_t delay;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int open_port(int number) {
  struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
  snprintf(request.ifr_name, IFNAMSIZ, "port%d", number);
  int port = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (port < 0 || ioctl(port, TUNSETIFF, &request)) err(1, "%s", request.ifr_name);
  return port;
}

// Drops what no host is to get, and what finds the queue full, as a switch does.
static void receive(int port) {
  static Packet overflow;
  Packet *packet = received - sent < QUEUE_LENGTH ? &queue[received % QUEUE_LENGTH] : &overflow;
  packet->length = read(port, packet->bytes, MTU);
  int header = packet->bytes[0] >> 4 == 6 ? 40 : 20;  // Each version's ends with the destination.
  if (packet == &overflow || packet->length < header) return;
  packet->port = packet->bytes[header - 1] - 1;
  packet->due = now() + delay;
  if (packet->port >= 0 && packet->port < hosts) received++;
}

// Returns the nanoseconds until the next packet is due.
static int64_t send_due(void) {
  for (; sent < received; sent++) {
    Packet *packet = &queue[sent % QUEUE_LENGTH];
    int64_t left = packet->due - now();
    if (left > 0) return left;
    if (write(watched[packet->port].fd, packet->bytes, packet->length) < 0) continue;  // Link down.
  }
  return SECOND;
}

int main(int argc, char **argv) {
  hosts = argc == 4 ? atoi(argv[2]) : 0;
  if (hosts < 1 || hosts > MOST_HOSTS) errx(2, "usage: delay MICROSECONDS HOSTS OWNER_PID");
  delay = atoll(argv[1]) * 1000;
  for (int i = 0; i < hosts; i++) watched[i] = (struct pollfd){open_port(i), POLLIN, 0};
  watched[hosts] = (struct pollfd){syscall(SYS_pidfd_open, atoi(argv[3]), 0), POLLIN, 0};
  if (watched[hosts].fd < 0) err(1, "process %s", argv[3]);
  if (daemon(1, 1)) err(1, "daemon");

  // Or a library that spins while it waits would lengthen its own delay.
  if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1})) warn("no real-time priority");
  prctl(PR_SET_TIMERSLACK, 1);
  while (!watched[hosts].revents) {
    int64_t left = send_due();
    struct timespec patience = {left / SECOND, left % SECOND};
    if (ppoll(watched, hosts + 1, &patience, NULL) < 0) err(1, "ppoll");
    for (int i = 0; i < hosts; i++) {
      if (watched[i].revents & POLLIN) receive(watched[i].fd);
      else if (watched[i].revents) watched[i].fd = -1;  // Its device was deleted.
    }
  }
}
