/* Runs two ranks as if on two machines. Rank 1 forks a worker, starts a program, and is then
 * killed. The worker checks that it still has the program's own socket. The worker and the started
 * program live until rank 0 has ended. */
#include <nccl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUIRE(condition)                         \
  if (!(condition)) {                              \
    fprintf(stderr, "failed: %s\n", #condition); \
    _exit(1);                                      \
  }

static ncclResult_t sum(ncclComm_t comm) {
  int value = 1;
  return ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comm, NULL);
}

static _Noreturn void fork_and_die(int from_rank_0, int to_rank_0) {
  int own_socket = socket(AF_INET, SOCK_STREAM, 0), seconds = 11;
  REQUIRE(setsockopt(own_socket, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds) == 0);
  char command[64];
  snprintf(command, sizeof command, "cat <&%d >/dev/null 2>&1 &", from_rank_0);
  REQUIRE(system(command) == 0);
  if (fork() != 0) raise(SIGKILL);
  char has_own_socket = close(own_socket) == 0;
  REQUIRE(write(to_rank_0, &has_own_socket, 1) == 1);
  _exit(read(from_rank_0, &has_own_socket, 1) != 0);
}

int main(void) {
  int down[2], up[2];
  REQUIRE(pipe(down) == 0 && pipe(up) == 0);
  int rank = fork() == 0;
  close(rank == 0 ? up[1] : down[1]);
  setenv("NCCL_HOSTID", rank == 0 ? "a" : "b", 1);
  ncclUniqueId id;
  if (rank == 0) {
    REQUIRE(ncclGetUniqueId(&id) == ncclSuccess && write(down[1], &id, sizeof id) == sizeof id);
  } else {
    REQUIRE(read(down[0], &id, sizeof id) == sizeof id);
  }
  ncclComm_t comm;
  REQUIRE(ncclCommInitRank(&comm, 2, id, rank) == ncclSuccess && sum(comm) == ncclSuccess);
  char token = 0;
  if (rank == 1) {
    REQUIRE(read(down[0], &token, 1) == 1);
    fork_and_die(down[0], up[1]);
  }
  REQUIRE(write(down[1], &token, 1) == 1);
  REQUIRE(read(up[0], &token, 1) == 1 && token == 1);
  REQUIRE(sum(comm) == ncclRemoteError);
  puts(ncclGetLastError(comm));
  return ncclCommAbort(comm);
}
