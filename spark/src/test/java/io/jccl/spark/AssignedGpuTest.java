package io.jccl.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AssignedGpuTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          3     |              | 3
          3     | 2,3          | 1
          3     | 3, 2         | 0
          1     | GPU-a,GPU-b  | 1
          GPU-b | GPU-a,GPU-b  | 1
          """)
  void addressMapsToItsPositionAmongTheVisibleDevices(String address, String visible, int ordinal) {
    assertThat(AssignedGpu.ordinal(address, visible)).isEqualTo(ordinal);
  }

  @Test
  void aNameThatCudaDoesNotListIsRefused() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> AssignedGpu.ordinal("GPU-c", "GPU-a"))
        .withMessageContainingAll("GPU-c", "CUDA_VISIBLE_DEVICES");
  }
}
