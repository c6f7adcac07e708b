// What the ranks of a timer have in common, whether they are threads or forked processes.
#pragma once

#include <nccl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <new>
#include <thread>

#include "nccl_check.h"

class Team {
 public:
  static constexpr int MOST_RANKS = 32;

  const int size;
  ncclUniqueId id{};     // Rank 0 writes these two before a pause.
  char request[4096]{};  // Empty at the end of the input.

  static Team &create(int size) {
    void *memory = mmap(nullptr, sizeof(Team), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    OK(memory == MAP_FAILED || size < 1 || size > MOST_RANKS);
    return *new (memory) Team(size);
  }

  // A barrier that leaves the cores to others.
  void pause() { pthread_barrier_wait(&asleep); }

  // Seconds from the first rank's start of some work to the last rank's end.
  double span(int rank, auto work) {
    meet();
    starts[rank] = now();
    work();
    ends[rank] = now();
    meet();
    return *std::max_element(ends, ends + size) - *std::min_element(starts, starts + size);
  }

 private:
  explicit Team(int size) : size(size) {
    pthread_barrierattr_t shared;
    OK(pthread_barrierattr_init(&shared));
    OK(pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED));
    OK(pthread_barrier_init(&asleep, &shared, size));
  }

  // A barrier that all leave at once.
  void meet() {
    long all = (arrivals++ / size + 1) * size;
    while (arrivals < all) std::this_thread::yield();
  }

  static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  pthread_barrier_t asleep;
  std::atomic<long> arrivals{0};
  double starts[MOST_RANKS]{}, ends[MOST_RANKS]{};
};
