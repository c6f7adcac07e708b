package io.jccl.diagnosis;

/** A rank and its process. */
record RankProcess(int rank, String host, long pid) {}
