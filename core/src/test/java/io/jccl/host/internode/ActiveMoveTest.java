package io.jccl.host.internode;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.DataType;
import io.jccl.MismatchException;
import io.jccl.memory.HostBuffer;
import io.jccl.reduce.Reducer;
import io.jccl.schedule.BlockRange;
import io.jccl.schedule.Move;
import io.jccl.testing.PartialWriteLink;
import io.jccl.transport.Link;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.SplittableRandom;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests moves on a link that splits messages anywhere: in a header, an element or a trailer. */
class ActiveMoveTest {
  private static final BlockRange INPUT = new BlockRange(BlockRange.BufferArea.INPUT, 0, 1);
  private static final Move SEND = Move.send(INPUT, 1);
  private static final Move REDUCE =
      Move.reduce(1, INPUT, new BlockRange(BlockRange.BufferArea.OUTPUT, 0, 1));

  /** Enough elements for a message to be padded. */
  private static final int LONG_COUNT = 8201;

  private final ChannelResources resources =
      new ChannelResources(
          0,
          null,
          null,
          bytes(new byte[ActiveMove.SLICE_BYTES + 2 * Link.CACHE_LINE_BYTES]),
          new Reducer(2));

  @AfterEach
  void closeResources() {
    resources.close();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 16, 17, 63})
  void sumsAreRightWhereverTheSendersDataStarts(int offset) {
    PartialWriteLink link = new PartialWriteLink(1 << 18, offset);
    for (int count : new int[] {LONG_COUNT, 0, 3, LONG_COUNT}) {
      long[] theirs = new SplittableRandom(count).longs(count).toArray();
      long[] sums = new SplittableRandom(offset).longs(count).toArray();
      long[] expected = new long[count];
      Arrays.setAll(expected, i -> theirs[i] + sums[i]);
      MemorySegment shifted =
          MemorySegment.ofArray(new long[count + 8]).asSlice(offset, 8L * count);
      ActiveMove sender = activeMove(SEND, link, shifted.copyFrom(MemorySegment.ofArray(theirs)));
      ActiveMove reducer = activeMove(REDUCE, link, MemorySegment.ofArray(sums));
      long before = link.written();

      while (!reducer.hasEnded()) {
        if (!sender.hasEnded()) {
          sender.poll();
        }
        reducer.poll();
      }

      assertThat(Arrays.mismatch(sums, expected)).as("first wrong sum").isEqualTo(-1);
      assertThat(sender.hasEnded()).isTrue();
      assertThat(link.unread()).isZero();
      if (count == LONG_COUNT) {
        assertThat(link.senderAlignment()).isEqualTo(offset);
        assertThat((link.written() - before) % Link.CACHE_LINE_BYTES).isZero();
      }
    }
  }

  @Test
  void randomAndTruncatedMessagesAreRefusedOrAwaitedAndWriteNothing() {
    SplittableRandom random = new SplittableRandom(1);
    for (int length = 0; length < 200; length++) {
      byte[] noise = new byte[length];
      random.nextBytes(noise);
      PartialWriteLink link = new PartialWriteLink(length, length);
      while (link.written() < length) {
        link.write(bytes(noise), link.written(), length - (int) link.written());
      }
      long[] sums = new long[4];
      ActiveMove reducer = activeMove(REDUCE, link, MemorySegment.ofArray(sums));

      Throwable thrown =
          catchThrowable(
              () -> {
                while (link.unread() > 0) {
                  reducer.poll();
                }
              });

      if (thrown == null) {
        assertThat(length)
            .as("less than the longest header")
            .isLessThan(24 + Link.CACHE_LINE_BYTES - 1);
        assertThat(reducer.poll()).isFalse();
        assertThat(reducer.isWaiting()).isTrue();
      } else {
        assertThat(thrown).isInstanceOf(MismatchException.class);
      }
      assertThat(sums).containsOnly(0);
    }
  }

  /** Returns a move on all of {@code data}, in place. */
  private ActiveMove activeMove(Move move, Link link, MemorySegment data) {
    HostBuffer buffer = HostBuffer.of(data, DataType.INT64);
    CallSegment segment = new CallSegment();
    segment.call.signature = 42;
    segment.call.count = buffer.count();
    segment.type = DataType.INT64;
    segment.blocks = 1;
    segment.cutEvenly(buffer.bytes());
    segment.input.setContiguous(buffer, 0);
    segment.output.setContiguous(buffer, 0);
    ActiveMove activeMove = new ActiveMove(resources, segment, move, move.peer(), link, null);
    activeMove.reset();
    return activeMove;
  }

  private static HostBuffer bytes(byte[] array) {
    return HostBuffer.of(MemorySegment.ofArray(array), DataType.INT8);
  }
}
