package io.jccl.cli.logs;

import java.util.BitSet;
import java.util.stream.Stream;

/**
 * Rules out in one pass that a text contains any of a set of phrases, which is the case for most
 * lines of a long log. It hashes each window of eight characters, and looks the hash up among those
 * of the phrases' first eight characters. False positives are possible.
 */
final class PhraseFilter {
  private static final int HASH_BITS = 18;

  private final BitSet prefixHashes = new BitSet(1 << HASH_BITS);

  /** Each phrase must have at least eight characters. */
  PhraseFilter(Stream<String> phrases) {
    phrases.forEach(
        phrase -> {
          long window = 0;
          for (int i = 0; i < Long.BYTES; i++) {
            window = slide(window, phrase.charAt(i));
          }
          prefixHashes.set(hash(window));
        });
  }

  boolean mayContainAny(String text) {
    long window = 0;
    for (int i = 0; i < text.length(); i++) {
      window = slide(window, text.charAt(i));
      if (prefixHashes.get(hash(window))) {
        return true;
      }
    }
    return false;
  }

  private static long slide(long window, char next) {
    return (window << Byte.SIZE) | (next & 0xff);
  }

  private static int hash(long window) {
    return (int) ((window * 0x9e3779b97f4a7c15L) >>> (Long.SIZE - HASH_BITS));
  }
}
