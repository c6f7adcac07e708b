package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.memory.AbstractBuffer;
import io.jccl.program.Program;
import io.jccl.program.SendRecvPrograms;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Turns one rank's calls into the work items of its next launch. Only the rank's calling thread
 * uses it.
 */
final class KernelWorkList {
  /** Between threads, a longer transfer is read in place, so its sender waits for the receiver. */
  static final int MAX_COPIED_BYTES = 64 << 10;

  private final GpuConnections connections;
  private final ProgramStore programStore;
  private final int rank;
  private final int ranks;
  private final List<KernelWork> pool = new ArrayList<>();
  private int size;

  KernelWorkList(GpuConnections connections, ProgramStore programStore) {
    this.connections = connections;
    this.programStore = programStore;
    rank = connections.rank();
    ranks = connections.gridSizer().ranks();
  }

  int size() {
    return size;
  }

  KernelWork get(int index) {
    return pool.get(index);
  }

  void clear() {
    size = 0;
  }

  /** Adds any collective but an uneven all-to-all. */
  void addCollective(Call call, long sequence) {
    KernelWork work = add(call, sequence, 0);
    work.handle = connections.exposesToAll() ? handleOf(call.send) : 0;
    work.program = connections.gpuPlanner().prepare(call, work.handle != 0, work.chunkLayout);
    work.programAddress = programStore.addressOf(work.program, connections::prepareFor);
    work.firstEndpoint = 0;
    work.peer = -1;
    work.chain = 0;
  }

  /**
   * Adds an item for each part of an uneven all-to-all. They must all be in one launch, with no
   * other call.
   */
  void addUneven(Call call, long sequence) {
    for (int peer = 0; peer < ranks; peer++) {
      AbstractBuffer send = call.parts.get(peer);
      AbstractBuffer recv = call.parts.get(ranks + peer);
      if (peer == rank) {
        KernelWork work = add(call, sequence, 0);
        work.args.setBuffers(send, recv, send.count(), send.bytes());
        work.chunkLayout.whole(send.bytes(), Long.MAX_VALUE);
        setProgram(work, SendRecvPrograms.COPY, FifoEndpoint.COLLECTIVES, peer);
      } else {
        setOneWay(add(call, sequence, 0), send, true, FifoEndpoint.COLLECTIVES, peer);
        setOneWay(add(call, sequence, 0), recv, false, FifoEndpoint.COLLECTIVES, peer);
      }
    }
  }

  void addTransfer(Call call, long sequence, int queueIndex) {
    KernelWork work = add(call, sequence, queueIndex);
    boolean sends = call.kind == CallKind.SEND;
    setOneWay(
        work,
        requireNonNull(sends ? call.send : call.recv),
        sends,
        FifoEndpoint.TRANSFERS,
        call.peer);
    if (!sends) {
      work.expectedSignature = CallSignature.asSendTo(call.signature, rank);
    }
  }

  private KernelWork add(Call call, long sequence, int queueIndex) {
    if (size == pool.size()) {
      pool.add(new KernelWork());
    }
    KernelWork work = pool.get(size++);
    work.args.set(call, sequence, ranks);
    work.expectedSignature = call.signature;
    work.queueIndex = queueIndex;
    return work;
  }

  /**
   * Sets up a send or a receive. Both ranks use the same chunks, although the receiver does not
   * know whether another process exposes its buffer.
   */
  private void setOneWay(
      KernelWork work, AbstractBuffer data, boolean sends, int fifoKind, int peer) {
    work.args.setBuffers(sends ? data : null, sends ? null : data, data.count(), data.bytes());
    boolean inPlace = peer == rank || (connections.isDirect() && data.bytes() > MAX_COPIED_BYTES);
    work.chunkLayout.whole(
        data.bytes(), inPlace ? Long.MAX_VALUE : connections.fifoLayout().slotBytes(fifoKind));
    work.handle =
        inPlace ? data.start() : sends && connections.exposesTo(peer) ? handleOf(data) : 0;
    Program sender = inPlace || work.handle != 0 ? SendRecvPrograms.EXPOSE : SendRecvPrograms.SEND;
    setProgram(work, sends ? sender : SendRecvPrograms.RECEIVE, fifoKind, peer);
    connections.prepare(work.chain);
  }

  private void setProgram(KernelWork work, Program program, int fifoKind, int peer) {
    work.program = program;
    work.programAddress = programStore.addressOf(program, _ -> {});
    work.peer = peer;
    work.firstEndpoint = FifoEndpoint.index(fifoKind, peer, ranks);
    work.chain = work.firstEndpoint + (work.sends() ? 1 : 0);
  }

  private long handleOf(@Nullable AbstractBuffer data) {
    return data == null ? 0 : requireNonNull(connections.ipcRegistry()).handleOf(data);
  }
}
