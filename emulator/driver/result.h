// The values of CUresult that the emulator returns.
#pragma once

#define EACH_ERROR(X)                    \
  X(INVALID_VALUE, 1)                    \
  X(OUT_OF_MEMORY, 2)                    \
  X(NOT_INITIALIZED, 3)                  \
  X(NO_DEVICE, 100)                      \
  X(INVALID_DEVICE, 101)                 \
  X(INVALID_IMAGE, 200)                  \
  X(INVALID_CONTEXT, 201)                \
  X(NO_BINARY_FOR_GPU, 209)              \
  X(PEER_ACCESS_UNSUPPORTED, 217)        \
  X(OPERATING_SYSTEM, 304)               \
  X(INVALID_HANDLE, 400)                 \
  X(ILLEGAL_STATE, 401)                  \
  X(NOT_FOUND, 500)                      \
  X(NOT_READY, 600)                      \
  X(ILLEGAL_ADDRESS, 700)                \
  X(PEER_ACCESS_ALREADY_ENABLED, 704)    \
  X(HOST_MEMORY_ALREADY_REGISTERED, 712) \
  X(HOST_MEMORY_NOT_REGISTERED, 713)     \
  X(ILLEGAL_INSTRUCTION, 715)            \
  X(MISALIGNED_ADDRESS, 716)             \
  X(LAUNCH_FAILED, 719)                  \
  X(NOT_PERMITTED, 800)                  \
  X(NOT_SUPPORTED, 801)                  \
  X(STREAM_CAPTURE_UNSUPPORTED, 900)     \
  X(STREAM_CAPTURE_INVALIDATED, 901)     \
  X(STREAM_CAPTURE_MERGE, 902)           \
  X(STREAM_CAPTURE_UNMATCHED, 903)       \
  X(STREAM_CAPTURE_UNJOINED, 904)        \
  X(STREAM_CAPTURE_ISOLATION, 905)       \
  X(STREAM_CAPTURE_IMPLICIT, 906)        \
  X(CAPTURED_EVENT, 907)                 \
  X(STREAM_CAPTURE_WRONG_THREAD, 908)

namespace emulator {

enum Result {
  SUCCESS = 0,
#define DECLARE(name, number) name = number,
  EACH_ERROR(DECLARE)
#undef DECLARE
};

}  // namespace emulator
