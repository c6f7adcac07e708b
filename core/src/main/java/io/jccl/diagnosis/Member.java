package io.jccl.diagnosis;

/** A rank and its process. */
record Member(int rank, String host, long pid) {}
