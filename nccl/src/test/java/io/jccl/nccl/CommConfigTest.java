package io.jccl.nccl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;

import java.lang.foreign.Arena;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Checks the settings that an {@code ncclConfig_t} stands for. */
class CommConfigTest {
  private static final int UNSET = Integer.MIN_VALUE;

  @AutoClose private final Arena arena = Arena.ofShared();

  /** Returns the address of a config of NCCL 2.26, which ends with {@code trafficClass}. */
  private long struct(int maxCtas, int trafficClass) {
    int[] words = {
      48, 0, 0xcafebeef, 22600, UNSET, UNSET, UNSET, maxCtas, 0, 0, UNSET, trafficClass
    };
    return arena.allocateFrom(JAVA_INT, words).address();
  }

  private static Stream<String> levelAndClass(CommConfig config) {
    Map<String, String> settings = config.config().settings();
    return Stream.of("NCCL_IB_SL", "NCCL_IB_TC").map(name -> settings.getOrDefault(name, ""));
  }

  @Test
  void trafficClassIsAlsoTheServiceLevelIfItFits() {
    assertThat(levelAndClass(CommConfig.read(struct(UNSET, 3), -1))).containsExactly("3", "3");
    assertThat(levelAndClass(CommConfig.read(struct(UNSET, 106), -1))).containsExactly("", "106");
    assertThat(levelAndClass(CommConfig.read(struct(UNSET, UNSET), -1))).containsExactly("", "");
  }

  @Test
  void splitTakesTheTrafficClassOfItsOwnConfigAndInheritsTheRest() {
    CommConfig parent = CommConfig.read(struct(4, 3), -1);
    assertThat(levelAndClass(parent.forSplit(0))).containsExactly("3", "3");
    assertThat(levelAndClass(parent.forSplit(struct(UNSET, UNSET)))).containsExactly("", "");
    CommConfig child = parent.forSplit(struct(UNSET, 1));
    assertThat(levelAndClass(child)).containsExactly("1", "1");
    assertThat(child.config().settings()).containsEntry("NCCL_MAX_CTAS", "4");
  }
}
