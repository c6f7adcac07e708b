package io.jccl.engine;

import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.call.Signature;
import io.jccl.control.Diary;
import io.jccl.control.Wait.Tally;
import java.util.List;
import java.util.stream.IntStream;

/** Gives calls their place in the order, and enters them in the diary. */
final class Numbering {
  private final Diary diary;
  private long collectives;

  /** For each peer, how many sends and then how many receives have been made. */
  private final int[] transfers;

  Numbering(int size, Diary diary) {
    this.diary = diary;
    transfers = new int[2 * size];
  }

  void sign(Call call) {
    long number =
        call.kind.isTransfer()
            ? ++transfers[2 * call.peer + (call.kind == Kind.SEND ? 0 : 1)]
            : ++collectives;
    call.signature = Signature.of(number, call.kind, call.type, call.op, call.peer, call.onGpu);
    diary.open(call, collectives);
  }

  /** The whole number of a collective that has been made, from its lower 32 bits. */
  long widen(long number) {
    return collectives - Integer.toUnsignedLong((int) (collectives - number));
  }

  List<Tally> tallies() {
    return IntStream.range(0, transfers.length)
        .filter(i -> transfers[i] != 0)
        .mapToObj(i -> new Tally(i / 2, i % 2 == 0, transfers[i]))
        .toList();
  }
}
