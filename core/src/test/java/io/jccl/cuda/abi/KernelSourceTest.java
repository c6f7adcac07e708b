package io.jccl.cuda.abi;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.DataType;
import io.jccl.cuda.driver.CudaInstallation.NvrtcLibrary;
import io.jccl.cuda.driver.KernelCompiler;
import io.jccl.cuda.driver.Nvrtc;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Compiles the kernels with the real NVRTC, which also checks the layout of every struct. */
class KernelSourceTest {
  private static final Path SOURCE = Path.of("src/main/resources/io/jccl/cuda/abi");
  private static final Pattern NOT_INLINED = Pattern.compile("__noinline__ [^(]*?(\\w+)\\(");
  private static final Pattern ENDS_WITH_LABEL = Pattern.compile("\\$L__\\w+:\\s*\\n}");

  private static List<NvrtcLibrary> compilers() {
    List<NvrtcLibrary> found = Nvrtc.findAll(Nvrtc.NEWEST_MAJOR).toList();
    assumeTrue(!found.isEmpty(), "NVRTC was not found; set CUDA_HOME");
    return found;
  }

  /** The emulator's g++ cannot show such a fault, which makes calls succeed with no result. */
  @Test
  @Tag("slow")
  void noNvrtcDeletesAFunctionAsUnreachable() throws IOException {
    List<String> functions = new ArrayList<>();
    try (Stream<Path> files = Files.list(SOURCE)) {
      for (Path file : files.toList()) {
        NOT_INLINED
            .matcher(Files.readString(file))
            .results()
            .forEach(f -> functions.add(f.group(1)));
      }
    }
    assertThat(functions).contains("reduceAs", "reduceAnyWords");
    for (NvrtcLibrary nvrtc : compilers()) {
      byte[] image = KernelSource.INSTANCE.compile(new KernelCompiler(nvrtc, 90, true));
      String ptx = new String(image, StandardCharsets.ISO_8859_1);
      assertThat(ptx.lines().filter(line -> line.startsWith(".func")).collect(joining()))
          .as("the functions from NVRTC %s", nvrtc)
          .contains(functions.stream().map(name -> name.length() + name).toList());
      assertThat(ptx.lines().filter(line -> line.matches("\\.func _Z8reduceAs.*\\(")))
          .as("the general reductions from NVRTC %s", nvrtc)
          .hasSize(DataType.values().length);
      assertThat(ENDS_WITH_LABEL.matcher(ptx).results().map(MatchResult::group))
          .as("unreachable ends of functions from NVRTC %s", nvrtc)
          .isEmpty();
      assertThat(image).endsWith(0);
    }
  }

  @Test
  @Timeout(400)
  @Tag("slow")
  @Tag("each-gpu")
  void theKernelsCompileForEachGpuThatNvrtcKnows() {
    NvrtcLibrary nvrtc = compilers().getFirst();
    List<byte[]> images =
        IntStream.of(70, 75, 80, 86, 89, 90, 100)
            .filter(nvrtc.architectures()::contains)
            .parallel()
            .mapToObj(gpu -> KernelSource.INSTANCE.compile(new KernelCompiler(nvrtc, gpu, false)))
            .toList();
    assertThat(images)
        .hasSizeGreaterThanOrEqualTo(5)
        .allSatisfy(
            image ->
                assertThat(new String(image, StandardCharsets.ISO_8859_1))
                    .startsWith("\177ELF")
                    .contains(".text.lowLatency", ".text.bulk", ".text.fused", ".text.runProgram"));
  }
}
