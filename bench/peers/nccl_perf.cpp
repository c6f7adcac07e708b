// Times NCCL with ranks that share GPU 0, as GpuTimer.java times jccl.
// usage: NCCL_MULTI_RANK_GPU_ENABLE=1 nccl_perf plain|window threads|processes|hosts RANKS LARGEST_BYTES
//   plain: cudaMalloc buffers; window: ncclMemAlloc buffers registered as symmetric windows
//   hosts: processes that each claim a machine of their own
// Each line of standard input is COLLECTIVE TYPE BYTES... The answer has a line for each size, with
// bytes and microseconds, and then "end". The collective "copy", with one rank, is a
// device-to-device copy, from which the bandwidth floor follows.
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <tuple>

#include "nccl_team.h"
#include "nccl_trial.h"

constexpr double LONGEST_BATCH_SECONDS = 0.05;
constexpr size_t LEAST_BUFFER_BYTES = 4096;

const std::map<std::string, Collective> COLLECTIVES{
    {"all_reduce", Collective::ALL_REDUCE}, {"broadcast", Collective::BROADCAST},
    {"all_gather", Collective::ALL_GATHER}, {"reduce_scatter", Collective::REDUCE_SCATTER},
    {"alltoall", Collective::ALLTOALL},     {"sendrecv", Collective::SENDRECV},
    {"copy", Collective::COPY}};
const std::map<std::string, ncclDataType_t> TYPES{{"float32", ncclFloat32}, {"bfloat16", ncclBfloat16}};

struct Options {
  bool window;
  size_t largest;
};

class Timer {
 public:
  Timer(Team &team, int rank, Options options) : team(team), options(options) {
    seat.rank = rank;
    seat.ranks = team.size;
    if (rank == 0) OK(ncclGetUniqueId(&team.id));
    team.pause();
    OK(cudaSetDevice(0));
    OK(cudaStreamCreateWithFlags(&seat.stream, cudaStreamNonBlocking));
    OK(ncclCommInitRank(&seat.comm, team.size, team.id, rank));
    seat.in = allocate();
    seat.out = allocate();
    for (int turn = 0; turn < team.size; turn++) {  // Or two streams could get the same hardware queue.
      if (turn == rank) Trial(seat, Collective::COPY, ncclFloat32, LEAST_BUFFER_BYTES).refill();
      team.pause();
    }
  }

  ~Timer() { OK(ncclCommDestroy(seat.comm)); }

  void serve() {
    while (true) {
      if (seat.rank == 0) std::cin.getline(team.request, sizeof team.request);
      team.pause();
      if (!team.request[0]) return;
      answer(std::istringstream(team.request));
      team.pause();
      if (seat.rank == 0) std::cout << "end" << std::endl;
    }
  }

 private:
  char *allocate() {
    void *buffer;
    if (options.window) {
      ncclWindow_t window;
      OK(ncclMemAlloc(&buffer, options.largest));
      OK(ncclCommWindowRegister(seat.comm, buffer, options.largest, &window, NCCL_WIN_COLL_SYMMETRIC));
    } else {
      OK(cudaMalloc(&buffer, options.largest));
    }
    return (char *)buffer;
  }

  void answer(std::istringstream request) {
    std::string collective, type;
    request >> collective >> type;
    for (size_t bytes; request >> bytes;) {
      OK(bytes > options.largest);
      Trial trial(seat, COLLECTIVES.at(collective), TYPES.at(type), bytes);
      trial.refill();
      double time = microseconds(trial, bytes);
      if (checked.emplace(collective, type, bytes).second) {
        trial.refill();
        secondsEach(trial, 1);
        trial.verify();
      }
      if (seat.rank == 0) printf("%zu %.4f\n", bytes, time);
    }
  }

  double microseconds(const Trial &trial, size_t bytes) {
    int usual = bytes > (8 << 20) ? 10 : 100;
    secondsEach(trial, 1);
    int calls = std::clamp<double>(LONGEST_BATCH_SECONDS / secondsEach(trial, 1), 1, usual);
    std::vector<double> batches(calls == usual ? 7 : 3);
    for (double &batch : batches) batch = secondsEach(trial, calls);
    std::sort(batches.begin(), batches.end());
    return batches[batches.size() / 2] * 1e6;
  }

  double secondsEach(const Trial &trial, int calls) {
    auto batch = [&] {
      for (int i = 0; i < calls; i++) trial.call();
      OK(cudaStreamSynchronize(seat.stream));
    };
    return team.span(seat.rank, batch) / calls;
  }

  Team &team;
  const Options options;
  Seat seat{};
  std::set<std::tuple<std::string, std::string, size_t>> checked;
};

// Returns in each process, with its rank. When one fails, all end.
static int forkRanks(int ranks) {
  struct sigaction onExit {};
  onExit.sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP;
  onExit.sa_sigaction = [](int, siginfo_t *child, void *) {
    if (child->si_status) _Exit(1);
  };
  OK(sigaction(SIGCHLD, &onExit, nullptr));
  for (int rank = 1; rank < ranks; rank++) {
    pid_t child = fork();
    OK(child < 0);
    if (child == 0) {
      OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
      return rank;
    }
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fprintf(stderr, "usage: nccl_perf plain|window threads|processes|hosts RANKS LARGEST_BYTES\n");
    return 2;
  }
  std::string memory = argv[1], ranksAre = argv[2];
  Options options{memory == "window", std::max<size_t>(std::stoull(argv[4]), LEAST_BUFFER_BYTES)};
  Team &team = Team::create(std::stoi(argv[3]));
  auto run = [&](int rank) { Timer(team, rank, options).serve(); };
  if (ranksAre == "threads") {
    std::vector<std::jthread> threads;
    for (int rank = 0; rank < team.size; rank++) threads.emplace_back(run, rank);
  } else {
    int rank = forkRanks(team.size);
    if (ranksAre == "hosts") OK(setenv("NCCL_HOSTID", ("host" + std::to_string(rank)).c_str(), 1));
    run(rank);
    while (wait(nullptr) > 0) continue;
  }
}
