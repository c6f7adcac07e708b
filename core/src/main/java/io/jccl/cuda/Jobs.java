package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.memory.AbstractBuffer;
import io.jccl.program.OneWay;
import io.jccl.program.Program;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Turns one rank's calls into the jobs of its next launch. Only the rank's caller uses it. */
final class Jobs {
  /** Between threads a longer transfer is read where it lies, and so waits for its receiver. */
  static final int LONGEST_COPIED = 64 << 10;

  private final Wiring wiring;
  private final Shelf shelf;
  private final int rank;
  private final int ranks;
  private final List<Job> pool = new ArrayList<>();
  private int size;

  Jobs(Wiring wiring, Shelf shelf) {
    this.wiring = wiring;
    this.shelf = shelf;
    rank = wiring.rank();
    ranks = wiring.grids().ranks();
  }

  int size() {
    return size;
  }

  Job get(int index) {
    return pool.get(index);
  }

  void clear() {
    size = 0;
  }

  /** Any collective but an uneven all-to-all. */
  void addCollective(Call call, long ticket) {
    Job job = add(call, ticket, 0);
    job.loan = wiring.lendsToAll() ? loanOf(call.send) : 0;
    job.program = wiring.repertoire().prepare(call, job.loan != 0, job.cut);
    job.programAddress = shelf.addressOf(job.program, wiring::prepareFor);
    job.firstEnd = 0;
    job.peer = -1;
    job.strand = 0;
  }

  /** A job for each part, all of which must be in one launch with no other. */
  void addUneven(Call call, long ticket) {
    for (int peer = 0; peer < ranks; peer++) {
      AbstractBuffer send = call.parts.get(peer);
      AbstractBuffer recv = call.parts.get(ranks + peer);
      if (peer == rank) {
        Job job = add(call, ticket, 0);
        job.request.setBuffers(send, recv, send.count(), send.bytes());
        job.cut.whole(send.bytes(), Long.MAX_VALUE);
        aim(job, OneWay.COPY, End.COLLECTIVES, peer);
      } else {
        setOneWay(add(call, ticket, 0), send, true, End.COLLECTIVES, peer);
        setOneWay(add(call, ticket, 0), recv, false, End.COLLECTIVES, peer);
      }
    }
  }

  void addTransfer(Call call, long ticket, int lane) {
    Job job = add(call, ticket, lane);
    boolean sends = call.kind == CallKind.SEND;
    setOneWay(job, requireNonNull(sends ? call.send : call.recv), sends, End.TRANSFERS, call.peer);
    if (!sends) {
      job.expected = CallSignature.sendInPlaceOf(call.signature, rank);
    }
  }

  private Job add(Call call, long ticket, int lane) {
    if (size == pool.size()) {
      pool.add(new Job());
    }
    Job job = pool.get(size++);
    job.request.set(call, ticket, ranks);
    job.expected = call.signature;
    job.lane = lane;
    return job;
  }

  /** Both ends cut the data alike, though the receiver does not know of another process's loan. */
  private void setOneWay(Job job, AbstractBuffer data, boolean sends, int channel, int peer) {
    job.request.setBuffers(sends ? data : null, sends ? null : data, data.count(), data.bytes());
    boolean inPlace = peer == rank || (wiring.isDirect() && data.bytes() > LONGEST_COPIED);
    job.cut.whole(data.bytes(), inPlace ? Long.MAX_VALUE : wiring.floor().slotBytes(channel));
    job.loan = inPlace ? data.start() : sends && wiring.lendsTo(peer) ? loanOf(data) : 0;
    Program sender = inPlace || job.loan != 0 ? OneWay.LEND : OneWay.SEND;
    aim(job, sends ? sender : OneWay.RECEIVE, channel, peer);
    wiring.prepare(job.strand);
  }

  private void aim(Job job, Program program, int channel, int peer) {
    job.program = program;
    job.programAddress = shelf.addressOf(program, _ -> {});
    job.peer = peer;
    job.firstEnd = End.index(channel, peer, ranks);
    job.strand = job.firstEnd + (job.sends() ? 1 : 0);
  }

  private long loanOf(@Nullable AbstractBuffer data) {
    return data == null ? 0 : requireNonNull(wiring.loans()).of(data);
  }
}
