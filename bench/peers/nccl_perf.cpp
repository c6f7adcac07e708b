// Times float32 all-reduce on NCCL with RANKS threads sharing GPU 0, and checks every element.
// usage: NCCL_MULTI_RANK_GPU_ENABLE=1 nccl_perf plain|window|copy RANKS LARGEST_BYTES
//   plain: cudaMalloc buffers; window: ncclMemAlloc buffers registered as symmetric windows;
//   copy, with one rank: a device-to-device copy instead, from which the bandwidth floor follows
// Each line of standard input lists sizes. The answer has a line for each, with bytes and
// microseconds (median of 7 batches, wall clock over all ranks), and then "end".
#include <cuda_runtime.h>
#include <nccl.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#define OK(call)                                                     \
  if (int code = (int)(call)) {                                      \
    fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, code); \
    _Exit(1);                                                        \
  }

constexpr size_t PERIOD = 251;

struct Job {
  std::string mode;
  int ranks;
  size_t largest;
  std::barrier<> together{ranks};
  ncclUniqueId id{};
  std::vector<size_t> sizes{};  // Rank 0 writes it before a barrier; empty at the end of the input.
};

class Rank {
 public:
  Rank(Job &job, int rank) : job(job), rank(rank), host(job.largest / sizeof(float)) {
    OK(cudaSetDevice(0));
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(ncclCommInitRank(&comm, job.ranks, job.id, rank));
    in = allocate();
    out = allocate();
    for (size_t i = 0; i < host.size(); i++) host[i] = (i + rank) % PERIOD;
    OK(cudaMemcpyAsync(in, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice, stream));
  }

  ~Rank() { OK(ncclCommDestroy(comm)); }

  double microseconds(size_t bytes) {
    int calls = bytes > (8 << 20) ? 10 : 100;
    OK(cudaMemsetAsync(out, 0xff, bytes, stream));
    OK(cudaStreamSynchronize(stream));
    std::vector<double> times;
    for (int i = 0; i < 7; i++) times.push_back(batch(bytes, calls));
    check(bytes / sizeof(float));
    std::sort(times.begin(), times.end());
    return times[3];
  }

 private:
  void *allocate() {
    void *buffer;
    if (job.mode == "window") {
      ncclWindow_t window;
      OK(ncclMemAlloc(&buffer, job.largest));
      OK(ncclCommWindowRegister(comm, buffer, job.largest, &window, NCCL_WIN_COLL_SYMMETRIC));
    } else {
      OK(cudaMalloc(&buffer, job.largest));
    }
    return buffer;
  }

  double batch(size_t bytes, int calls) {
    bool copy = job.mode == "copy";
    job.together.arrive_and_wait();
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++) {
      if (copy) {
        OK(cudaMemcpyAsync(out, in, bytes, cudaMemcpyDeviceToDevice, stream));
      } else {
        OK(ncclAllReduce(in, out, bytes / sizeof(float), ncclFloat32, ncclSum, comm, stream));
      }
    }
    OK(cudaStreamSynchronize(stream));
    job.together.arrive_and_wait();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
  }

  // The first period is computed, and the rest must repeat it.
  void check(size_t count) {
    OK(cudaMemcpy(host.data(), out, count * sizeof(float), cudaMemcpyDeviceToHost));
    size_t head = std::min(count, PERIOD);
    for (size_t i = 0; i < head; i++) {
      float sum = 0;
      for (int r = 0; r < job.ranks; r++) sum += (i + r) % PERIOD;
      OK(host[i] != sum);
    }
    OK(memcmp(host.data(), host.data() + head, (count - head) * sizeof(float)));
  }

  Job &job;
  int rank;
  std::vector<float> host;
  ncclComm_t comm;
  cudaStream_t stream;
  void *in, *out;
};

static std::vector<size_t> readSizes() {
  std::string line;
  std::getline(std::cin, line);
  std::istringstream words(line);
  return {std::istream_iterator<size_t>(words), std::istream_iterator<size_t>()};
}

static void serve(Job &job, int rank) {
  Rank self(job, rank);
  while (true) {
    if (rank == 0) job.sizes = readSizes();
    job.together.arrive_and_wait();
    if (job.sizes.empty()) return;
    for (size_t bytes : job.sizes) {
      OK(bytes > job.largest);
      double time = self.microseconds(bytes);
      if (rank == 0) printf("%zu %.4f\n", bytes, time);
    }
    job.together.arrive_and_wait();
    if (rank == 0) std::cout << "end" << std::endl;
  }
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: nccl_perf plain|window|copy RANKS LARGEST_BYTES\n");
    return 2;
  }
  Job job{argv[1], atoi(argv[2]), strtoull(argv[3], nullptr, 10)};
  OK(ncclGetUniqueId(&job.id));
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < job.ranks; rank++) threads.emplace_back(serve, std::ref(job), rank);
}
