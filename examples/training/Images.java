package training;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.GZIPInputStream;

/** Labelled images of clothes, from Fashion-MNIST's files. */
public final class Images {
  static final int SIDE = 28;
  public static final int PIXELS = SIDE * SIDE;
  public static final int CLASSES = 10;

  private final ByteBuffer pixels;
  private final ByteBuffer labels;

  private Images(ByteBuffer pixels, ByteBuffer labels) {
    this.pixels = pixels;
    this.labels = labels;
  }

  public static Images training(Path folder) throws IOException {
    return load(folder, "train", 60_000);
  }

  public static Images test(Path folder) throws IOException {
    return load(folder, "t10k", 10_000);
  }

  public int count() {
    return labels.capacity();
  }

  public int label(int image) {
    return labels.get(image);
  }

  /** Returns each pixel's brightness, from 0 to 1. */
  public float[] pixels(int image) {
    float[] values = new float[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
      values[i] = Byte.toUnsignedInt(pixels.get(image * PIXELS + i)) / 255f;
    }
    return values;
  }

  private static Images load(Path folder, String name, int count) throws IOException {
    Path labelFile = folder.resolve(name + "-labels-idx1-ubyte.gz");
    ByteBuffer labels = readIdx(labelFile, count);
    for (int i = 0; i < count; i++) {
      int label = Byte.toUnsignedInt(labels.get(i));
      if (label >= CLASSES) {
        throw new IOException(labelFile + " has the label " + label + "; expected 0 to 9");
      }
    }
    return new Images(
        readIdx(folder.resolve(name + "-images-idx3-ubyte.gz"), count, SIDE, SIDE), labels);
  }

  /** An IDX file has a code for its type and rank, each dimension's length, and the elements. */
  private static ByteBuffer readIdx(Path file, int... shape) throws IOException {
    int unsignedBytes = 0x800;
    ByteBuffer header = ByteBuffer.allocate(Integer.BYTES * (1 + shape.length));
    header.putInt(unsignedBytes | shape.length);
    int elements = 1;
    for (int length : shape) {
      header.putInt(length);
      elements *= length;
    }
    int size = header.capacity() + elements;
    // Asking for one byte more reaches the end of the file, where gzip checks its checksum.
    ByteBuffer content = ByteBuffer.wrap(unzip(file, size + 1));
    if (content.capacity() != size || !content.slice(0, header.capacity()).equals(header.flip())) {
      throw new IOException(
          "%s is not Fashion-MNIST's file; expected an IDX header and %d bytes for %d images"
              .formatted(file, elements, shape[0]));
    }
    return content.slice(header.capacity(), elements);
  }

  private static byte[] unzip(Path file, int limit) throws IOException {
    if (Files.notExists(file)) {
      throw new IOException(
          file
              + " is missing; install Debian's dataset-fashion-mnist,"
              + " or name the folder of the four .gz files with --data");
    }
    try (InputStream zipped = new FileInputStream(file.toFile());
        InputStream in = new GZIPInputStream(zipped, 1 << 16)) {
      return in.readNBytes(limit);
    } catch (IOException e) {
      throw new IOException(file + " cannot be read as a gzip file: " + e, e);
    }
  }
}
