package io.jccl.bench;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

/** Memory that is used only now and then still counts. */
class MemoryTest {
  @Test
  void garbageOfOneRunInSevenCounts() {
    List<byte[]> kept = new ArrayList<>();
    Runnable rarely =
        () -> {
          if (kept.isEmpty()) {
            kept.add(new byte[100_000]);
          }
        };
    assertThat(Garbage.mostOf(7, rarely)).isGreaterThan(100_000);
    assertThat(Garbage.mostOf(7, rarely)).isZero();
  }

  @Test
  void memoryThatIsFreedBeforeTheEndCounts() {
    AtomicLong held = new AtomicLong();
    Phaser looks = new Phaser(1);
    MemoryUse peak =
        MemoryUse.peakDuring(
            () -> {
              held.set(64);
              looks.awaitAdvance(looks.awaitAdvance(looks.getPhase()));
              held.set(0);
            },
            () -> {
              MemoryUse use = new MemoryUse(1, 2, held.get(), 3);
              looks.arrive();
              return use;
            });
    assertThat(peak).isEqualTo(new MemoryUse(1, 2, 64, 3));
  }
}
