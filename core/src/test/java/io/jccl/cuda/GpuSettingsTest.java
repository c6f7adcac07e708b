package io.jccl.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.testing.ThreadRanks;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;

/** Tests GPU ranks on one machine whose settings differ. */
@ExtendWith(NeedsGpu.class)
@Timeout(240)
class GpuSettingsTest {
  @Test
  void ranksThatWouldRunDifferentProgramsFailAtInit() {
    assertThatThrownBy(() -> open("NCCL_ALGO", "Ring"))
        .isInstanceOf(JcclException.class)
        .hasMessageContainingAll("NCCL_ALGO", "rank 0 and rank 1");
  }

  @Test
  void aSettingThatChangesNoProgramIsNoConflict() {
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        open("NCCL_BUFFSIZE", "65536"),
        ThreadRanks.thenClose(comm -> assertThat(comm.allGatherBytes(new byte[1])).hasSize(2)));
  }

  private static List<Communicator> open(String name, String valueOfRankOne) {
    Config.Builder config = Config.builder().device(CudaDevice.of(0));
    return Communicator.initAll(List.of(config.build(), config.set(name, valueOfRankOne).build()));
  }
}
