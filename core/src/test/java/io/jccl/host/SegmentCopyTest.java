package io.jccl.host;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that a copy is guarded alike, whether the JVM or the C library does it. */
class SegmentCopyTest {
  @ParameterizedTest
  @ValueSource(ints = {4, 8, 100, 8191, 8192, 100_001})
  void copiesItsRangeAndRefusesMemoryThatItMayNotUse(int bytes) {
    byte[] content = new byte[bytes + 3];
    new Random(bytes).nextBytes(content);
    MemorySegment to = Arena.ofAuto().allocate(bytes + 6L);
    MemorySegment from;
    try (Arena arena = Arena.ofConfined()) {
      from = arena.allocate(content.length).copyFrom(MemorySegment.ofArray(content));
      SegmentCopy.copy(from, 3, to, 5, bytes);
      MemorySegment expected = MemorySegment.ofArray(new byte[bytes + 6]);
      MemorySegment.copy(from, 3, expected, 5, bytes);
      assertThat(to.mismatch(expected)).isEqualTo(-1);

      assertThatThrownBy(() -> SegmentCopy.copy(from, 4, to, 0, bytes))
          .isInstanceOf(IndexOutOfBoundsException.class);
      assertThatThrownBy(() -> SegmentCopy.copy(from, 0, to, 7, bytes))
          .isInstanceOf(IndexOutOfBoundsException.class);
      assertThatThrownBy(() -> SegmentCopy.copy(from, 0, to.asReadOnly(), 0, bytes))
          .isInstanceOf(IllegalArgumentException.class);
      assertThatThrownBy(
              CompletableFuture.runAsync(
                      () -> SegmentCopy.copy(from, 0, to, 0, bytes), Thread::startVirtualThread)
                  ::join)
          .hasCauseInstanceOf(WrongThreadException.class);
    }
    assertThatThrownBy(() -> SegmentCopy.copy(from, 0, to, 0, bytes))
        .isInstanceOf(IllegalStateException.class);
    assertThatThrownBy(() -> SegmentCopy.copy(to, 0, from, 0, bytes))
        .isInstanceOf(IllegalStateException.class);
  }
}
