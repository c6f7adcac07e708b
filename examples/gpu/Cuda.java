package gpu;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.function.LongConsumer;
import java.util.stream.LongStream;

/**
 * A minimal binding to CUDA on GPU 0, for one thread. A real program would use a full binding or a
 * framework.
 */
final class Cuda {
  private static final int NON_BLOCKING = 1;
  private static final int NO_TIMING = 2;
  private static final int CAPABILITY_MAJOR = 75;
  private static final int CAPABILITY_MINOR = 76;
  private static final int THREADS_PER_BLOCK = 256;

  private final Arena arena = Arena.global();
  private final SymbolLookup libraries = library("libcuda.so.1").or(nvrtc());
  private final Map<String, MethodHandle> functions = new HashMap<>();
  private final long device;
  private final long event;

  /** Makes the GPU's primary context current: the one that jccl uses. */
  Cuda() {
    call("cuInit", 0);
    device = outputOf(out -> call("cuDeviceGet", out, 0));
    call("cuCtxSetCurrent", outputOf(out -> call("cuDevicePrimaryCtxRetain", out, device)));
    event = outputOf(out -> call("cuEventCreate", out, NO_TIMING));
  }

  long allocate(long bytes) {
    return outputOf(out -> call("cuMemAlloc_v2", out, bytes));
  }

  long newStream() {
    return outputOf(out -> call("cuStreamCreate", out, NON_BLOCKING));
  }

  /** Makes later work on one stream wait for the work that is enqueued on another now. */
  void streamWait(long later, long earlier) {
    call("cuEventRecord", event, earlier);
    call("cuStreamWaitEvent", later, event, 0);
  }

  long compile(String source, String kernel) {
    long program = outputOf(out -> call("nvrtcCreateProgram", out, cString(source), 0, 0, 0, 0));
    String target = "-arch=sm_" + attribute(CAPABILITY_MAJOR) + attribute(CAPABILITY_MINOR);
    call("nvrtcCompileProgram", program, 1, longArray(cString(target)));
    long bytes = outputOf(out -> call("nvrtcGetCUBINSize", program, out));
    long image = arena.allocate(bytes, Long.BYTES).address();
    call("nvrtcGetCUBIN", program, image);
    long module = outputOf(out -> call("cuModuleLoadData", out, image));
    return outputOf(out -> call("cuModuleGetFunction", out, module, cString(kernel)));
  }

  /**
   * Enqueues a kernel whose parameters are all 8 bytes wide, on at least {@code threads} threads.
   */
  void launch(long kernel, long stream, long threads, long... arguments) {
    long blocks = Math.ceilDiv(threads, THREADS_PER_BLOCK);
    long pointers = longArray(LongStream.of(arguments).map(this::longArray).toArray());
    call("cuLaunchKernel", kernel, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, stream, pointers, 0);
  }

  private long attribute(int which) {
    return outputOf(out -> call("cuDeviceGetAttribute", out, which, device));
  }

  private long cString(String text) {
    return arena.allocateFrom(text).address();
  }

  private long longArray(long... words) {
    return arena.allocateFrom(JAVA_LONG, words).address();
  }

  /** Returns the value that a call stores through its output pointer. */
  private long outputOf(LongConsumer call) {
    MemorySegment word = arena.allocate(JAVA_LONG);
    call.accept(word.address());
    return word.get(JAVA_LONG, 0);
  }

  private void call(String name, long... arguments) {
    MethodHandle function = functions.computeIfAbsent(name, _ -> link(name, arguments.length));
    int status;
    try {
      status = (int) function.invokeWithArguments(Arrays.stream(arguments).boxed().toList());
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
    if (status != 0) {
      throw new IllegalStateException(name + " gave error " + status);
    }
  }

  /** On Linux, every integer and pointer argument takes 8 bytes. */
  private MethodHandle link(String name, int arguments) {
    MemoryLayout[] words = Collections.nCopies(arguments, JAVA_LONG).toArray(MemoryLayout[]::new);
    return Linker.nativeLinker()
        .downcallHandle(libraries.findOrThrow(name), FunctionDescriptor.of(JAVA_INT, words));
  }

  private static SymbolLookup nvrtc() {
    try {
      return library("libnvrtc.so.12");
    } catch (IllegalArgumentException notFound) {
      return library("libnvrtc.so.13");
    }
  }

  private static SymbolLookup library(String name) {
    return SymbolLookup.libraryLookup(name, Arena.global());
  }
}
