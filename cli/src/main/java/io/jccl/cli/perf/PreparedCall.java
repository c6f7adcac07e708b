package io.jccl.cli.perf;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** One rank's call, with its buffers sliced in advance so that only the call itself is timed. */
final class PreparedCall {
  /**
   * A range of the output that must come from the input of rank {@code source}, starting at element
   * {@code from}.
   */
  record OutputRange(Buffer output, int source, long from) {}

  private final CallCounts counts;
  private final PerfCollective collective;
  private final int rank;
  private final int ranks;
  private final int root;
  private final ReduceOp op;
  private final boolean inPlace;
  private final Buffer send;
  private final Buffer recv;
  private final List<Buffer> allToAllVSend = new ArrayList<>();
  private final List<Buffer> allToAllVRecv = new ArrayList<>();

  /** Prepares a call on the range of {@code buffers} that begins at element {@code start}. */
  PreparedCall(CallCounts counts, int rank, TestBuffers buffers, long start, boolean inPlace) {
    this.counts = counts;
    this.collective = counts.config().collective();
    this.rank = rank;
    this.ranks = counts.config().ranks();
    this.root = counts.config().root();
    this.op = counts.config().op().forRank(rank);
    this.inPlace = inPlace;
    if (inPlace) {
      long ownOffset = start + rank * counts.count();
      send =
          buffers.recv().slice(collective.gathersParts() ? ownOffset : start, counts.sendCount());
      recv =
          buffers.recv().slice(collective.scattersParts() ? ownOffset : start, counts.recvCount());
    } else {
      send = buffers.send().slice(start, counts.sendCount());
      recv = buffers.recv().slice(start, counts.recvCount());
    }
    if (collective == PerfCollective.ALLTOALLV) {
      sliceAllToAllVParts();
    }
  }

  private void sliceAllToAllVParts() {
    long sent = 0;
    long received = 0;
    for (int peer = 0; peer < ranks; peer++) {
      allToAllVSend.add(send.slice(sent, counts.allToAllVCount(rank, peer)));
      allToAllVRecv.add(recv.slice(received, counts.allToAllVCount(peer, rank)));
      sent += allToAllVSend.getLast().count();
      received += allToAllVRecv.getLast().count();
    }
  }

  long bytes() {
    return counts.bytes();
  }

  Buffer input() {
    return send;
  }

  /** Makes the call outside any enclosing group. */
  void run(Collectives calls) {
    if (collective == PerfCollective.SENDRECV) {
      calls.group(this::addTo);
    } else {
      addTo(calls);
    }
  }

  /** Makes the call as part of the caller's group. */
  void addTo(Collectives calls) {
    switch (collective) {
      case ALL_REDUCE -> calls.allReduce(send, recv, op);
      case ALL_GATHER -> calls.allGather(send, recv);
      case REDUCE_SCATTER -> calls.reduceScatter(send, recv, op);
      case BROADCAST -> calls.broadcast(send, recv, root);
      case REDUCE -> calls.reduce(send, recv, op, root);
      case ALLTOALL -> calls.allToAll(send, recv);
      case ALLTOALLV -> calls.allToAll(allToAllVSend, allToAllVRecv);
      case GATHER -> calls.gather(send, recv, root);
      case SCATTER -> calls.scatter(send, recv, root);
      case SENDRECV -> {
        calls.send(send, (rank + 1) % ranks);
        calls.recv(recv, previousRank());
      }
      case HYPERCUBE -> gatherOverHypercube(calls);
    }
  }

  /**
   * Runs an all-gather built from sends and receives. In each step, two ranks that differ in one
   * bit exchange all the parts that they have.
   */
  private void gatherOverHypercube(Collectives calls) {
    if (!inPlace) { // Unlike copyTo, a send to self is ordered on the stream.
      calls.group(
          copy -> {
            copy.send(send, rank);
            copy.recv(parts(rank, 1), rank);
          });
    }
    for (int partCount = 1; partCount < ranks; partCount *= 2) {
      int peer = rank ^ partCount;
      Buffer mine = parts(rank / partCount * partCount, partCount);
      Buffer theirs = parts(peer / partCount * partCount, partCount);
      calls.group(
          step -> {
            step.send(mine, peer);
            step.recv(theirs, peer);
          });
    }
  }

  /**
   * Returns the ranges that the call must write on this rank. A reduction's output comes from all
   * ranks, and its source is given as 0.
   */
  List<OutputRange> outputRanges() {
    long ownOffset = rank * counts.count();
    return switch (collective) {
      case ALL_REDUCE -> List.of(new OutputRange(recv, 0, 0));
      case REDUCE -> rank == root ? List.of(new OutputRange(recv, 0, 0)) : List.of();
      case REDUCE_SCATTER -> List.of(new OutputRange(recv, 0, ownOffset));
      case BROADCAST -> List.of(new OutputRange(recv, root, 0));
      case SCATTER -> List.of(new OutputRange(recv, root, ownOffset));
      case SENDRECV -> List.of(new OutputRange(recv, previousRank(), 0));
      case ALL_GATHER, HYPERCUBE -> partOfEachRank(0);
      case GATHER -> rank == root ? partOfEachRank(0) : List.of();
      case ALLTOALL -> partOfEachRank(ownOffset);
      case ALLTOALLV ->
          IntStream.range(0, ranks)
              .mapToObj(
                  peer ->
                      new OutputRange(
                          allToAllVRecv.get(peer), peer, counts.allToAllVOffset(peer, rank)))
              .toList();
    };
  }

  private List<OutputRange> partOfEachRank(long from) {
    return IntStream.range(0, ranks)
        .mapToObj(peer -> new OutputRange(parts(peer, 1), peer, from))
        .toList();
  }

  private Buffer parts(int first, int count) {
    return recv.slice(first * counts.count(), count * counts.count());
  }

  private int previousRank() {
    return (rank + ranks - 1) % ranks;
  }
}
