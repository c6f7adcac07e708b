package io.jccl.cli.perf;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * One rank's side of one call, with its buffers cut beforehand so that timing sees only the call.
 */
final class PreparedCall {
  /** A stretch of the output, which must come from {@code source}'s input at {@code from}. */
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

  /** A call on the stretch of {@code memory} that begins at element {@code start}. */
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

  /** Makes the call on its own. */
  void run(Collectives calls) {
    if (collective == PerfCollective.SENDRECV) {
      calls.group(this::addTo);
    } else {
      addTo(calls);
    }
  }

  /** Makes the call as one of a group. */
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

  /** An all-gather made of transfers: at each step, ranks one bit apart swap all that they have. */
  private void gatherOverHypercube(Collectives calls) {
    if (!inPlace) { // Unlike copyTo, this takes its turn on a stream.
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

  /** What the call must leave on this rank. A reduction's source is all ranks, given as 0. */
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
