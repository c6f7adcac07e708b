package io.jccl.cuda.abi;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.cuda.NeedsGpu;
import io.jccl.cuda.driver.CudaInstallation;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.KernelCompiler;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Puts faults like those of real compilers in the source, and checks that the self-test sees them.
 */
@ExtendWith(NeedsGpu.class)
@Tag("slow")
class GpuMiscompileTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          reduce.cuh      | AlignedPart part(task);        | AlignedPart part(task);                        |
          reduce.cuh      | AlignedPart part(task);        | AlignedPart part(task); return;                | SUM of INT8
          numbers.cuh     | 0x3f800000 : 0x80000000        | 0x3f800000 : 0                                 | SUM of FLOAT16
          sums.cuh        | total[i] += element(words, i); | total[i] += i % 2 ? element(words, i) : -0.0f; | SUM of FLOAT16
          low_latency.cuh | result(arithmetic.divisor)     | result(0)                                      | AVG of INT8
          """)
  void namesTheFirstWrongReduction(String file, String right, String wrong, String expected) {
    Map<String, String> headers = new TreeMap<>(KernelSource.INSTANCE.headers);
    assertThat(headers.get(file)).contains(right);
    headers.put(file, headers.get(file).replace(right, wrong));
    GpuContext gpu = GpuContext.open(0);
    CudaInstallation installed = CudaInstallation.find().orElseThrow();
    KernelCompiler compiler =
        KernelCompiler.choose(gpu.architecture(), installed.driver(), installed.nvrtcs().stream())
            .orElseThrow();
    byte[] image =
        compiler.compile("#include \"self_test.cuh\"", headers, KernelSource.INSTANCE.options);
    long kernel = Kernels.function(gpu, Kernels.module(gpu, image), "selfTest");
    Throwable error = catchThrowable(() -> KernelSelfTest.check(gpu, kernel, compiler));
    if (expected == null) {
      assertThat(error).isNull();
    } else {
      assertThat(error)
          .hasMessageContainingAll("NVRTC " + compiler.nvrtc(), expected + " is wrong");
    }
  }
}
