package io.jccl;

import io.jccl.memory.HostBuffer;
import java.lang.foreign.MemorySegment;

/**
 * Elements of one type, in host or GPU memory. A buffer is a view: making one copies nothing.
 *
 * <p>Arrays and segments work everywhere; buffers from {@link Communicator#allocate} are faster
 * between processes.
 */
public interface Buffer extends AutoCloseable {
  /**
   * Views an array as {@link DataType#INT8}.
   *
   * @param array the elements
   * @return the view
   */
  static Buffer of(byte[] array) {
    return of(MemorySegment.ofArray(present(array)), DataType.INT8);
  }

  /**
   * Views an array as {@link DataType#INT32}.
   *
   * @param array the elements
   * @return the view
   */
  static Buffer of(int[] array) {
    return of(MemorySegment.ofArray(present(array)), DataType.INT32);
  }

  /**
   * Views an array as {@link DataType#INT64}.
   *
   * @param array the elements
   * @return the view
   */
  static Buffer of(long[] array) {
    return of(MemorySegment.ofArray(present(array)), DataType.INT64);
  }

  /**
   * Views an array as {@link DataType#FLOAT32}.
   *
   * @param array the elements
   * @return the view
   */
  static Buffer of(float[] array) {
    return of(MemorySegment.ofArray(present(array)), DataType.FLOAT32);
  }

  /**
   * Views an array as {@link DataType#FLOAT64}.
   *
   * @param array the elements
   * @return the view
   */
  static Buffer of(double[] array) {
    return of(MemorySegment.ofArray(present(array)), DataType.FLOAT64);
  }

  /**
   * Views an array as 16-bit floats.
   *
   * @param array the elements' bits
   * @param type {@link DataType#FLOAT16} or {@link DataType#BFLOAT16}
   * @return the view
   */
  static Buffer of(short[] array, DataType type) {
    if (type != DataType.FLOAT16 && type != DataType.BFLOAT16) {
      throw new IllegalArgumentException("a short[] holds FLOAT16 or BFLOAT16, not " + type);
    }
    return of(MemorySegment.ofArray(present(array)), type);
  }

  /**
   * Views a segment, which keeps its scope: once its arena is closed, calls throw.
   *
   * @param segment native, mapped or on the heap, with any alignment; a whole number of elements
   * @param type the type of the elements
   * @return the view
   */
  static Buffer of(MemorySegment segment, DataType type) {
    return HostBuffer.of(segment, type);
  }

  private static <T> T present(T array) {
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
   * Views some of the elements.
   *
   * @param offset the index of the first
   * @param count how many
   * @return a buffer that owns nothing
   */
  Buffer slice(long offset, long count);

  /**
   * The elements as a segment, to read and write.
   *
   * @return a segment of exactly this buffer's size
   * @throws IllegalStateException for GPU memory
   */
  MemorySegment segment();

  /**
   * The address of the first element.
   *
   * @return a native or a device pointer
   * @throws IllegalStateException for an array, which has no fixed address
   */
  long address();

  /**
   * Copies all elements, within or between host and GPU memory, and waits until they are there.
   *
   * @param target of the same type and length
   */
  void copyTo(Buffer target);

  /**
   * Ends the use of this buffer, on this rank alone. Memory from {@link Communicator#allocate} is
   * freed as soon as no call uses it; other memory is left as it is.
   */
  @Override
  void close();
}
