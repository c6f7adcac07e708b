package io.jccl.plugin;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.os.RawMemory;
import io.jccl.testing.Gcc;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * A fresh copy of the network plug-in {@code net_plugin.c}. Closing it checks that jccl has kept
 * the interface's rules, and has freed everything.
 */
public final class MockPlugin implements AutoCloseable {
  private static final Map<Integer, byte[]> LIBRARIES = new HashMap<>();

  private final Path file;
  private final SymbolLookup symbols;

  private MockPlugin(Path file) {
    this.file = file;
    symbols = SymbolLookup.libraryLookup(file, Arena.global());
  }

  public static MockPlugin in(Path folder) throws Exception {
    return in(folder, 12);
  }

  public static MockPlugin in(Path folder, int version) throws Exception {
    return new MockPlugin(write(Files.createTempFile(folder, "plugin", ".so"), version));
  }

  /** Writes the library to a file, without loading it. */
  public static synchronized Path write(Path file, int version) throws Exception {
    if (!LIBRARIES.containsKey(version)) {
      try (InputStream source = MockPlugin.class.getResourceAsStream("net_plugin.c")) {
        String text = new String(source.readAllBytes(), UTF_8);
        Gcc.compile(text, file, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-DVERSION=" + version);
      }
      LIBRARIES.put(version, Files.readAllBytes(file));
    }
    return Files.write(file, LIBRARIES.get(version));
  }

  String file() {
    return file.toString();
  }

  /** Returns the setting that selects this copy, followed by a space. */
  public String setting() {
    return "NCCL_NET_PLUGIN=" + file + " ";
  }

  public long get(String variable) {
    return RawMemory.getAcquire(addressOf(variable));
  }

  public MockPlugin set(String variable, long value) {
    RawMemory.setRelease(addressOf(variable), value);
    return this;
  }

  /** Makes a function return an error from now on. An empty name makes all work again. */
  public MockPlugin fail(String function) {
    RawMemory.ALL_MEMORY.setString(addressOf("failing"), function);
    return this;
  }

  /** Returns how many bytes each of the four devices has sent. */
  public List<Long> sentBytes() {
    return LongStream.range(0, 4)
        .mapToObj(device -> RawMemory.getAcquire(addressOf("device_bytes") + 8 * device))
        .toList();
  }

  private long addressOf(String variable) {
    return symbols.findOrThrow(variable).address();
  }

  @Override
  public void close() {
    assertThat(get("violations")).as("breaches of the interface").isZero();
    assertThat(get("objects")).as("comms and registrations left").isZero();
    assertThat(get("contexts")).as("contexts left besides the process's").isLessThanOrEqualTo(1);
    assertThat(hasThreads()).as("threads left that serve a plug-in").isFalse();
  }

  public static boolean hasThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .anyMatch(thread -> thread.getName().startsWith("jccl-plugin"));
  }
}
