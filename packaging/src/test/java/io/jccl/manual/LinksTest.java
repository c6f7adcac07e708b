package io.jccl.manual;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class LinksTest {
  @ParameterizedTest(name = "{0}")
  @MethodSource("io.jccl.manual.Page#all")
  void allLinksResolve(Page page) {
    assertThat(page.brokenLinks()).as(page.name()).isEmpty();
  }

  @Test
  void aMissingFileOrHeadingIsFound(@TempDir Path folder) throws IOException {
    String text =
        """
        # NVIDIA's `libnccl.so`, and ours

        [a](#nvidias-libncclso-and-ours) [b](page.md) [c](page.md#ours) ![d](plot.svg)
        """;
    Page page = new Page(Files.writeString(folder.resolve("page.md"), text).toString());

    assertThat(page.brokenLinks()).containsExactly("page.md#ours", "plot.svg");
  }
}
