package io.jccl.reduce;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.foreign.MemorySegment;
import org.junit.jupiter.api.Test;

class BFloat16CodecTest {
  @Test
  void roundsToNearestEvenAndKeepsNanAndInfinity() {
    int[] floats = {
      0x3f808000,
      0x3f818000,
      0x3f808001,
      0xbf807fff,
      0x80000000,
      0x7f7fffff,
      0xff800000,
      0x7f800001,
      0xffffffff
    };
    MemorySegment halves = MemorySegment.ofArray(new char[floats.length]);
    BFloat16Codec codec = new BFloat16Codec();
    codec.narrow(MemorySegment.ofArray(floats), halves, floats.length);
    codec.widen(halves, MemorySegment.ofArray(floats), 0, floats.length);
    assertThat(floats)
        .containsExactly(
            0x3f800000,
            0x3f820000,
            0x3f810000,
            0xbf800000,
            0x80000000,
            0x7f800000,
            0xff800000,
            0x7fc00000,
            0x7fc00000);
  }
}
