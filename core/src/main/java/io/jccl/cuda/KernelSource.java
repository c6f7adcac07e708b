package io.jccl.cuda;

import io.jccl.DataType;
import io.jccl.call.Op;
import io.jccl.os.Errors;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** The kernels' text and the constants that they share with this package, for one kind of GPU. */
public final class KernelSource {
  /** One lane of a warp watches each rank. */
  public static final int MAX_RANKS = 32;

  static final int THREADS = 512;
  static final int BLOCKS_PER_SM = 2;

  /** The longest input of a one-shot call: one step of a block. */
  static final int ONE_SHOT_BYTES = 16 * THREADS;

  static final int BOARD_BYTES = 32 << 10;

  private final String main = resource("all_reduce.cu");
  private final Map<String, String> headers = new TreeMap<>();
  private final List<String> options = new ArrayList<>();

  /** For a GPU of this compute capability, such as 90. */
  KernelSource(int architecture) {
    for (String name : List.of("ptx.cuh", "numbers.cuh", "reduce.cuh", "board.cuh")) {
      headers.put(name, resource(name));
    }
    options.add("--gpu-architecture=sm_" + architecture);
    options.addAll(List.of("--std=c++17", "--fmad=false", "--device-as-default-execution-space"));
    define("MAX_RANKS", MAX_RANKS);
    define("THREADS", THREADS);
    define("BLOCKS_PER_SM", BLOCKS_PER_SM);
    define("ONE_SHOT_BYTES", ONE_SHOT_BYTES);
    define("BOARD_BYTES", BOARD_BYTES);
    for (DataType type : DataType.values()) {
      define("TYPE_" + type, type.ordinal());
    }
    for (Op op : Op.values()) {
      define("OP_" + op, op.ordinal());
    }
  }

  byte[] compile(Nvrtc compiler) {
    return compiler.compile(main, headers, options);
  }

  /** Differs whenever the text or the options do. */
  String digest() {
    try {
      byte[] all = (main + headers + options).getBytes(StandardCharsets.UTF_8);
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(all), 0, 16);
    } catch (NoSuchAlgorithmException e) {
      throw Errors.internal("this Java has no SHA-256", e);
    }
  }

  private void define(String name, int value) {
    options.add("-D" + name + "=" + value);
  }

  private static String resource(String name) {
    try (InputStream in = Objects.requireNonNull(KernelSource.class.getResourceAsStream(name))) {
      return new String(in.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw Errors.internal("cannot read " + name + " from jccl's jar", e);
    }
  }
}
