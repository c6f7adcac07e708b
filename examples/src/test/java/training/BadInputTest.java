package training;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BadInputTest {
  private static final int COUNT = 10_000;

  @TempDir private Path folder;
  private Path labelFile;
  private final byte[] labels = ByteBuffer.allocate(8 + COUNT).putInt(0x801).putInt(COUNT).array();

  @BeforeEach
  void writeBlankImages() throws IOException {
    ByteBuffer images = ByteBuffer.allocate(16 + COUNT * Images.PIXELS);
    images.putInt(0x803).putInt(COUNT).putInt(Images.SIDE).putInt(Images.SIDE);
    zip(folder.resolve("t10k-images-idx3-ubyte.gz"), images.array());
    labelFile = folder.resolve("t10k-labels-idx1-ubyte.gz");
    zip(labelFile, labels);
    assertThat(Images.test(folder).count()).isEqualTo(COUNT);
  }

  @Test
  void damagedGzip() throws IOException {
    byte[] intact = Files.readAllBytes(labelFile);
    byte[] wrongChecksum = intact.clone();
    wrongChecksum[intact.length - 8] ^= 1;
    byte[] truncated = Arrays.copyOf(intact, intact.length - 1);
    for (byte[] content : new byte[][] {{}, labels, truncated, wrongChecksum}) {
      Files.write(labelFile, content);
      assertRefused("cannot be read as a gzip file");
    }
  }

  @Test
  void otherContent() throws IOException {
    int size = labels.length;
    for (byte[] content :
        new byte[][] {
          {}, new byte[size], Arrays.copyOf(labels, size - 1), Arrays.copyOf(labels, size + 1)
        }) {
      zip(labelFile, content);
      assertRefused("is not Fashion-MNIST's file");
    }
  }

  @Test
  void labelOutOfRange() throws IOException {
    labels[labels.length - 1] = (byte) 200;
    zip(labelFile, labels);
    assertRefused("has the label 200; expected 0 to 9");
  }

  @ParameterizedTest
  @CsvSource({
    "--steps 0, --steps is 0",
    "--steps 99999999999, --steps is 99999999999",
    "--data, --data needs a value",
    "--epochs 3, --epochs is not a flag"
  })
  void wrongFlags(String line, String message) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Options.parse(line.split(" ", -1)))
        .withMessageStartingWith(message);
  }

  private void assertRefused(String reason) {
    assertThatIOException()
        .isThrownBy(() -> Images.test(folder))
        .withMessageStartingWith(labelFile + " " + reason);
  }

  private static void zip(Path file, byte[] content) throws IOException {
    try (OutputStream out = new GZIPOutputStream(Files.newOutputStream(file))) {
      out.write(content);
    }
  }
}
