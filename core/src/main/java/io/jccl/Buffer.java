package io.jccl;

import io.jccl.memory.HostBuffer;
import java.lang.foreign.MemorySegment;

/**
 * A sequence of elements of one type, in host or GPU memory. A buffer is a view of that memory, so
 * creating one copies nothing.
 *
 * <p>Every blocking call accepts Java arrays and memory segments. Between processes, buffers from
 * {@link Communicator#allocate} are faster, because peers read them without a staging copy.
 */
public interface Buffer extends AutoCloseable {
  /**
   * Wraps an array as a buffer of {@link DataType#INT8}.
   *
   * @param array the elements
   * @return a buffer that shares the array's memory
   */
  static Buffer of(byte[] array) {
    return of(MemorySegment.ofArray(requireArray(array)), DataType.INT8);
  }

  /**
   * Wraps an array as a buffer of {@link DataType#INT32}.
   *
   * @param array the elements
   * @return a buffer that shares the array's memory
   */
  static Buffer of(int[] array) {
    return of(MemorySegment.ofArray(requireArray(array)), DataType.INT32);
  }

  /**
   * Wraps an array as a buffer of {@link DataType#INT64}.
   *
   * @param array the elements
   * @return a buffer that shares the array's memory
   */
  static Buffer of(long[] array) {
    return of(MemorySegment.ofArray(requireArray(array)), DataType.INT64);
  }

  /**
   * Wraps an array as a buffer of {@link DataType#FLOAT32}.
   *
   * @param array the elements
   * @return a buffer that shares the array's memory
   */
  static Buffer of(float[] array) {
    return of(MemorySegment.ofArray(requireArray(array)), DataType.FLOAT32);
  }

  /**
   * Wraps an array as a buffer of {@link DataType#FLOAT64}.
   *
   * @param array the elements
   * @return a buffer that shares the array's memory
   */
  static Buffer of(double[] array) {
    return of(MemorySegment.ofArray(requireArray(array)), DataType.FLOAT64);
  }

  /**
   * Wraps an array as a buffer of 16-bit floats.
   *
   * @param array the bit patterns of the elements
   * @param type {@link DataType#FLOAT16} or {@link DataType#BFLOAT16}
   * @return a buffer that shares the array's memory
   */
  static Buffer of(short[] array, DataType type) {
    if (type != DataType.FLOAT16 && type != DataType.BFLOAT16) {
      throw new IllegalArgumentException("a short[] holds FLOAT16 or BFLOAT16, not " + type);
    }
    return of(MemorySegment.ofArray(requireArray(array)), type);
  }

  /**
   * Wraps a memory segment as a buffer. The segment's scope still applies: once its arena is
   * closed, calls that use the buffer throw.
   *
   * @param segment a native, mapped or heap segment with any alignment, which holds a whole number
   *     of elements
   * @param type the type of the elements
   * @return a buffer that shares the segment's memory
   */
  static Buffer of(MemorySegment segment, DataType type) {
    return HostBuffer.of(segment, type);
  }

  private static <T> T requireArray(T array) {
    if (array == null) {
      throw new IllegalArgumentException("array is null; expected the elements");
    }
    return array;
  }

  /** {@return the type of the elements} */
  DataType type();

  /** {@return the number of elements} */
  long count();

  /**
   * Returns a view of a range of this buffer's elements.
   *
   * @param offset the index of the first element
   * @param count the number of elements
   * @return a buffer that shares this one's memory, and does not free it when closed
   */
  Buffer slice(long offset, long count);

  /**
   * Returns the elements as a memory segment, for reading and writing.
   *
   * @return a segment of exactly this buffer's size
   * @throws IllegalStateException if the buffer is in GPU memory
   */
  MemorySegment segment();

  /**
   * Returns the address of the first element.
   *
   * @return a native pointer, or a device pointer for GPU memory
   * @throws IllegalStateException if the buffer wraps an array, which has no fixed address
   */
  long address();

  /**
   * Copies all elements to another buffer, and waits until the copy is complete. Each buffer may be
   * in host or GPU memory.
   *
   * @param target a buffer of the same type and length
   */
  void copyTo(Buffer target);

  /**
   * Closes this buffer. This is a local operation, which involves no other rank. Memory from {@link
   * Communicator#allocate} is freed as soon as no call uses it. Any other memory is left as it is.
   */
  @Override
  void close();
}
