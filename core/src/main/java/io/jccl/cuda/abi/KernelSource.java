package io.jccl.cuda.abi;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.driver.KernelCompiler;
import io.jccl.os.Errors;
import io.jccl.program.Operand;
import io.jccl.program.Program;
import io.jccl.program.ReduceCopy;
import io.jccl.program.Timing;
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

/** The kernels' source, with the constants that they share with Java. */
final class KernelSource {
  private static final List<String> HEADERS =
      List.of(
          "ptx",
          "numbers",
          "sums",
          "reduce",
          "device_comm",
          "report",
          "spin_wait",
          "packet",
          "direct_call",
          "channel",
          "low_latency",
          "zero_copy",
          "staged",
          "collectives",
          "fused",
          "fifo",
          "transfers",
          "stream_wait",
          "program",
          "packet_operation",
          "packet_program",
          "run_program",
          "self_test");

  static final KernelSource INSTANCE = new KernelSource();

  /** A hash of the source and the compiler options. */
  final String digest;

  final Map<String, String> headers = new TreeMap<>();
  final List<String> options = new ArrayList<>();

  private final String main = resource("kernels.cu");

  private KernelSource() {
    HEADERS.forEach(name -> headers.put(name + ".cuh", resource(name + ".cuh")));
    options.addAll(List.of("--std=c++17", "--fmad=false", "--device-as-default-execution-space"));
    headers.put("layouts.cuh", Structs.assertions());
    define("MAX_RANKS", KernelLimits.MAX_RANKS);
    define("THREADS", KernelLimits.THREADS);
    define("BLOCKS_PER_SM", KernelLimits.BLOCKS_PER_SM);
    define("MAX_CHANNELS", KernelLimits.MAX_CHANNELS);
    define("MAX_THREAD_BLOCKS", KernelLimits.MAX_THREAD_BLOCKS);
    define("MAX_STEP_FIFOS", KernelLimits.MAX_STEP_FIFOS);
    define("PACKETS_PER_THREAD", KernelLimits.PACKETS_PER_THREAD);
    define("HEADER_PACKETS", KernelLimits.HEADER_PACKETS);
    define("GROUP_CALLS", KernelLimits.GROUP_CALLS);
    define("INLINE_TRANSFERS", KernelLimits.INLINE_TRANSFERS);
    define("NEW_ENDPOINTS", KernelLimits.NEW_ENDPOINTS);
    define("HANDLE_SHIFT", BufferHandle.SHIFT);
    define("MAPPING_ENTRIES", BufferHandle.ENTRIES);
    define("SELF_TEST_RANKS", KernelSelfTest.RANKS);
    define("SLOTS", Program.SLOTS);
    define("CONTROL_WARPS", KernelLimits.CONTROL_WARPS);
    define("PACKET_FIFOS", Program.MAX_PACKET_FIFOS);
    define("PACKET_OPERATIONS", Program.MAX_PACKET_OPERATIONS);
    define("HOLD_SECONDS", AbortWord.HOLD_SECONDS);
    define("SOURCE_COST", ReduceCopy.SOURCE_COST);
    define("MODE_SCALES", ReduceCopy.SCALES);
    define("MODE_DIVIDES", ReduceCopy.DIVIDES);
    for (CallFlag flag : CallFlag.values()) {
      define("FLAG_" + flag, flag.bit);
    }
    defineAll("ABORT_", AbortWord.AbortState.values());
    defineAll("TYPE_", DataType.values());
    defineAll("OP_", ReduceOpKind.values());
    defineAll("CHUNKS_", Timing.Chunks.values());
    defineAll("AREA_", Operand.OperandArea.values());
    digest = computeDigest();
  }

  byte[] compile(KernelCompiler compiler) {
    return compiler.compile(main, headers, options);
  }

  private String computeDigest() {
    try {
      byte[] all = (main + headers + options).getBytes(StandardCharsets.UTF_8);
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(all), 0, 16);
    } catch (NoSuchAlgorithmException e) {
      throw Errors.internal("this Java has no SHA-256", e);
    }
  }

  private void defineAll(String prefix, Enum<?>[] constants) {
    for (Enum<?> constant : constants) {
      define(prefix + constant.name(), constant.ordinal());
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
