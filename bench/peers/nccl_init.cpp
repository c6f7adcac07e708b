// Measures the start of 2 ranks of NCCL that share GPU 0, as GpuInit.java does for jccl: the
// milliseconds until they exist, and until a first all-reduce is done, and the GPU memory of each.
#include "nccl_team.h"
#include "nccl_trial.h"

constexpr int RANKS = 2;
constexpr size_t BYTES = 1 << 20;

static double freeMegabytes() {
  size_t free, total;
  OK(cudaMemGetInfo(&free, &total));
  return (double)free / (1 << 20);
}

// Seconds until every rank's thread has done its work.
static double onEachRank(std::vector<Seat> &seats, auto work) {
  auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> threads;
  for (Seat &seat : seats) {
    threads.emplace_back([&] {
      OK(cudaSetDevice(0));
      work(seat);
    });
  }
  for (std::thread &thread : threads) thread.join();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

static Trial sumOn(const Seat &seat) { return Trial(seat, Collective::ALL_REDUCE, ncclFloat32, BYTES); }

int main() {
  std::vector<Seat> seats(RANKS);
  for (int rank = 0; rank < RANKS; rank++) {
    Seat &seat = seats[rank];
    seat.rank = rank;
    seat.ranks = RANKS;
    OK(cudaStreamCreateWithFlags(&seat.stream, cudaStreamNonBlocking));
    OK(cudaMalloc((void **)&seat.in, BYTES));
    OK(cudaMalloc((void **)&seat.out, BYTES));
    sumOn(seat).refill();
  }
  double before = freeMegabytes();
  Team &team = Team::create(RANKS);
  double init = onEachRank(seats, [&](Seat &seat) {
    if (seat.rank == 0) OK(ncclGetUniqueId(&team.id));
    team.pause();
    OK(ncclCommInitRank(&seat.comm, RANKS, team.id, seat.rank));
  });
  double firstCall = onEachRank(seats, [](Seat &seat) {
    sumOn(seat).call();
    OK(cudaStreamSynchronize(seat.stream));
  });
  double taken = before - freeMegabytes();
  for (Seat &seat : seats) sumOn(seat).verify();
  printf("init %.4f\nresult %.4f\nmemory %.4f\n", init * 1e3, (init + firstCall) * 1e3, taken / RANKS);
  onEachRank(seats, [](Seat &seat) { OK(ncclCommDestroy(seat.comm)); });
}
