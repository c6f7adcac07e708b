// One rank's call of NCCL at one size, its inputs and its check: as Trial.java has them for jccl.
#pragma once

#include <cuda_runtime.h>
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "nccl_check.h"

struct Seat {
  int rank, ranks;
  ncclComm_t comm;
  cudaStream_t stream;
  char *in, *out;
};

enum class Collective { ALL_REDUCE, BROADCAST, ALL_GATHER, REDUCE_SCATTER, ALLTOALL, SENDRECV, COPY };

class Trial {
 public:
  // As in nccl-tests, the size is the larger buffer's. A part has at least one element.
  Trial(const Seat &seat, Collective collective, ncclDataType_t type, size_t bytes)
      : seat(seat),
        collective(collective),
        type(type),
        width(type == ncclBfloat16 ? 2 : 4),
        count(bytes / width),
        part(std::max<size_t>(1, count / seat.ranks)) {}

  void call() const {
    auto [rank, ranks, comm, stream, in, out] = seat;
    switch (collective) {
      case Collective::ALL_REDUCE:
        OK(ncclAllReduce(in, out, count, type, ncclSum, comm, stream));
        break;
      case Collective::BROADCAST:
        OK(ncclBroadcast(out, out, count, type, ROOT, comm, stream));
        break;
      case Collective::ALL_GATHER:
        OK(ncclAllGather(in, out, part, type, comm, stream));
        break;
      case Collective::REDUCE_SCATTER:
        OK(ncclReduceScatter(in, out, part, type, ncclSum, comm, stream));
        break;
      case Collective::ALLTOALL:
        OK(ncclAlltoAll(in, out, part, type, comm, stream));
        break;
      case Collective::SENDRECV:
        OK(ncclGroupStart());
        OK(ncclSend(in, count, type, (rank + 1) % ranks, comm, stream));
        OK(ncclRecv(out, count, type, previous(), comm, stream));
        OK(ncclGroupEnd());
        break;
      case Collective::COPY:
        OK(cudaMemcpyAsync(out, in, count * width, cudaMemcpyDeviceToDevice, stream));
        break;
    }
  }

  // Spoils the result, and writes the input.
  void refill() const {
    size_t bytes = std::max(count, part * seat.ranks) * width;
    OK(cudaMemsetAsync(seat.out, 0xff, bytes, seat.stream));
    char *to = collective == Collective::BROADCAST && seat.rank == ROOT ? seat.out : seat.in;
    std::vector<char> head = period(seat.rank, seat.rank + 1, 0);
    OK(cudaMemcpyAsync(to, head.data(), std::min(head.size(), bytes), cudaMemcpyHostToDevice, seat.stream));
    for (size_t done = head.size(); done < bytes; done *= 2) {
      OK(cudaMemcpyAsync(to + done, to, std::min(done, bytes - done), cudaMemcpyDeviceToDevice, seat.stream));
    }
    OK(cudaStreamSynchronize(seat.stream));
  }

  // Ends the process unless every element of the result is right.
  void verify() const {
    size_t ownPart = seat.rank * part;
    switch (collective) {
      case Collective::ALL_REDUCE:
        return expect(0, count, period(0, seat.ranks, 0));
      case Collective::BROADCAST:
        return expect(0, count, period(ROOT, ROOT + 1, 0));
      case Collective::ALL_GATHER:
        return expectParts(0);
      case Collective::REDUCE_SCATTER:
        return expect(0, part, period(0, seat.ranks, ownPart));
      case Collective::ALLTOALL:
        return expectParts(ownPart);
      case Collective::SENDRECV:
      case Collective::COPY:
        return expect(0, count, period(previous(), previous() + 1, 0));
    }
  }

 private:
  static constexpr int ROOT = 0;
  static constexpr size_t PERIOD = 251;
  static constexpr size_t PERIODS_IN_PIECE = 4096;

  int previous() const { return (seat.rank + seat.ranks - 1) % seat.ranks; }

  // The sum of some ranks' inputs, from an offset, until it repeats. A bfloat16 is the top half
  // of a float32, and holds these sums exactly.
  std::vector<char> period(int firstRank, int endRank, size_t offset) const {
    std::vector<char> bytes(PERIOD * width);
    for (size_t i = 0; i < PERIOD; i++) {
      float sum = 0;
      for (int rank = firstRank; rank < endRank; rank++) sum += (offset + i + rank) % PERIOD % (width == 2 ? 3 : 61);
      memcpy(&bytes[i * width], (char *)&sum + sizeof sum - width, width);
    }
    return bytes;
  }

  void expectParts(size_t offset) const {
    for (int rank = 0; rank < seat.ranks; rank++) expect(rank * part, part, period(rank, rank + 1, offset));
  }

  void expect(size_t first, size_t elements, const std::vector<char> &head) const {
    size_t bytes = elements * width;
    std::vector<char> piece(std::min(bytes, PERIODS_IN_PIECE * head.size()));
    for (size_t done = 0; done < bytes; done += piece.size()) {
      size_t length = std::min(piece.size(), bytes - done);
      OK(cudaMemcpyAsync(piece.data(), seat.out + first * width + done, length, cudaMemcpyDeviceToHost, seat.stream));
      OK(cudaStreamSynchronize(seat.stream));
      for (size_t at = 0; at < length; at += head.size()) {
        bool wrongResult = memcmp(&piece[at], head.data(), std::min(head.size(), length - at));
        OK(wrongResult);
      }
    }
  }

  const Seat seat;
  const Collective collective;
  const ncclDataType_t type;
  const size_t width, count, part;
};
