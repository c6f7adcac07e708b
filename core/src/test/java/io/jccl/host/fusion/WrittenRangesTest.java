package io.jccl.host.fusion;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class WrittenRangesTest {
  private static final int BYTES = 200;
  private static final int CAPACITY = 40;

  private final Random random = new Random(1);
  private final List<MemorySegment> memories =
      List.of(
          Arena.ofAuto().allocate(BYTES),
          Arena.ofAuto().allocate(BYTES),
          MemorySegment.ofArray(new byte[BYTES]),
          MemorySegment.ofArray(new int[BYTES / Integer.BYTES]));

  @Test
  void findsExactlyTheOverlapsThatTheJdkFinds() {
    WrittenRanges ranges = new WrittenRanges(CAPACITY);
    for (int run = 0; run < 300; run++) {
      List<MemorySegment> written = new ArrayList<>();
      for (int i = 0; i < CAPACITY; i++) {
        written.add(randomSlice());
        ranges.add(HostBuffer.of(written.getLast(), DataType.INT8));
        MemorySegment read = random.nextInt(4) == 0 ? randomSlice().asReadOnly() : randomSlice();
        assertThat(ranges.overlaps(HostBuffer.of(read, DataType.INT8)))
            .isEqualTo(
                written.stream().anyMatch(each -> each.asOverlappingSlice(read).isPresent()));
      }
      ranges.clear();
    }
  }

  private MemorySegment randomSlice() {
    int length = 1 + random.nextInt(random.nextBoolean() ? 3 : 30);
    return memories
        .get(random.nextInt(memories.size()))
        .asSlice(random.nextInt(BYTES - length), length);
  }
}
