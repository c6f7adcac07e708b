package io.jccl.control;

import io.jccl.call.Kind;
import io.jccl.call.Note;
import io.jccl.call.Signature;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.List;

/**
 * What a rank shows of a long wait. Each list is cut to {@link #MOST} items.
 *
 * @param id tells it from the rank's other waits
 * @param call one of the calls that do not move
 * @param awaited the peers that have to act next
 * @param attended whether a thread of the user waits too; if not, the user is busy elsewhere
 * @param blocking the unfinished calls in which the rank's user is blocked, and so makes no others
 * @param tallies if it is blocked, how many transfers it has made, for each peer and direction that
 *     has had any
 */
public record Wait(
    long id,
    Note call,
    List<Integer> awaited,
    boolean attended,
    List<Note> blocking,
    List<Tally> tallies)
    implements Frame.Body {
  static final int MOST = 128;
  static final int MOST_BYTES = 4096;

  /** The number of a rank's last send to, or last receive from, a peer. */
  public record Tally(int peer, boolean sends, int made) implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeChar(peer);
      out.writeBoolean(sends);
      out.writeInt(made);
    }

    static Tally readFrom(DataInput in) throws IOException {
      return new Tally(in.readChar(), in.readBoolean(), in.readInt());
    }
  }

  public Wait {
    awaited = awaited.stream().limit(MOST).toList();
    blocking = blocking.stream().limit(MOST).toList();
    tallies = tallies.stream().limit(MOST).toList();
  }

  /** Whether this rank is known not to have made the other end of a transfer by {@code rank}. */
  boolean owes(int rank, Note transfer) {
    for (Tally tally : tallies) {
      if (tally.peer == rank && tally.sends == (transfer.kind() == Kind.RECV)) {
        return Signature.precedes(tally.made, transfer.number());
      }
    }
    return !blocking.isEmpty() && tallies.size() < MOST;
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(id);
    call.writeTo(out);
    Frame.writeRanks(out, awaited);
    out.writeBoolean(attended);
    Frame.writeList(out, blocking, note -> note::writeTo);
    Frame.writeList(out, tallies, tally -> tally);
  }

  static Wait readFrom(DataInput in) throws IOException {
    return new Wait(
        in.readLong(),
        Note.readFrom(in),
        Frame.readRanks(in),
        in.readBoolean(),
        Frame.readList(in, Note::readFrom),
        Frame.readList(in, Tally::readFrom));
  }
}
