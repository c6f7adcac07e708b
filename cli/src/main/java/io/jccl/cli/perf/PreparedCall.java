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
  record Piece(Buffer output, int source, long from) {}

  private final CallCounts counts;
  private final PerfCollective collective;
  private final int rank;
  private final int ranks;
  private final int root;
  private final ReduceOp op;
  private final boolean inPlace;
  private final Buffer send;
  private final Buffer recv;
  private final List<Buffer> unevenSend = new ArrayList<>();
  private final List<Buffer> unevenRecv = new ArrayList<>();

  /** Prepares a call on the range of {@code buffers} that begins at element {@code start}. */
  PreparedCall(CallCounts counts, int rank, TestBuffers buffers, long start, boolean inPlace) {
    this.counts = counts;
    this.collective = counts.series().collective();
    this.rank = rank;
    this.ranks = counts.series().ranks();
    this.root = counts.series().root();
    this.op = counts.series().op().forRank(rank);
    this.inPlace = inPlace;
    if (inPlace) {
      long ownPart = start + rank * counts.count();
      send = buffers.recv().slice(collective.joinsParts() ? ownPart : start, counts.sendCount());
      recv = buffers.recv().slice(collective.dealsParts() ? ownPart : start, counts.recvCount());
    } else {
      send = buffers.send().slice(start, counts.sendCount());
      recv = buffers.recv().slice(start, counts.recvCount());
    }
    if (collective == PerfCollective.ALLTOALLV) {
      cutUnevenParts();
    }
  }

  private void cutUnevenParts() {
    long sent = 0;
    long received = 0;
    for (int peer = 0; peer < ranks; peer++) {
      unevenSend.add(send.slice(sent, counts.unevenCount(rank, peer)));
      unevenRecv.add(recv.slice(received, counts.unevenCount(peer, rank)));
      sent += unevenSend.getLast().count();
      received += unevenRecv.getLast().count();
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
      case ALLTOALLV -> calls.allToAll(unevenSend, unevenRecv);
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
    for (int held = 1; held < ranks; held *= 2) {
      int peer = rank ^ held;
      Buffer mine = parts(rank / held * held, held);
      Buffer theirs = parts(peer / held * held, held);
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
  List<Piece> pieces() {
    long ownPart = rank * counts.count();
    return switch (collective) {
      case ALL_REDUCE -> List.of(new Piece(recv, 0, 0));
      case REDUCE -> rank == root ? List.of(new Piece(recv, 0, 0)) : List.of();
      case REDUCE_SCATTER -> List.of(new Piece(recv, 0, ownPart));
      case BROADCAST -> List.of(new Piece(recv, root, 0));
      case SCATTER -> List.of(new Piece(recv, root, ownPart));
      case SENDRECV -> List.of(new Piece(recv, previousRank(), 0));
      case ALL_GATHER, HYPERCUBE -> partOfEachRank(0);
      case GATHER -> rank == root ? partOfEachRank(0) : List.of();
      case ALLTOALL -> partOfEachRank(ownPart);
      case ALLTOALLV ->
          IntStream.range(0, ranks)
              .mapToObj(
                  peer -> new Piece(unevenRecv.get(peer), peer, counts.unevenStart(peer, rank)))
              .toList();
    };
  }

  private List<Piece> partOfEachRank(long from) {
    return IntStream.range(0, ranks)
        .mapToObj(peer -> new Piece(parts(peer, 1), peer, from))
        .toList();
  }

  private Buffer parts(int first, int count) {
    return recv.slice(first * counts.count(), count * counts.count());
  }

  private int previousRank() {
    return (rank + ranks - 1) % ranks;
  }
}
