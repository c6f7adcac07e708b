/* The version and error functions, which a program can call without starting the JVM. */
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

char last_error[LAST_ERROR_BYTES];

ncclResult_t fail(ncclResult_t code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);
  return code;
}

ncclResult_t ncclGetVersion(int *version) {
  if (version == NULL) return fail(ncclInvalidArgument, "version is NULL; expected a pointer");
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}
WITH_ALIAS(ncclGetVersion);

const char *ncclGetErrorString(ncclResult_t result) {
  static const char *const texts[ncclNumResults] = {
      [ncclSuccess] = "no error",
      [ncclUnhandledCudaError] = "CUDA error (ncclGetLastError has the cause)",
      [ncclSystemError] = "system error (ncclGetLastError has the cause)",
      [ncclInternalError] = "internal error in jccl (ncclGetLastError has the cause)",
      [ncclInvalidArgument] = "invalid argument (ncclGetLastError names it)",
      [ncclInvalidUsage] = "invalid usage (ncclGetLastError has the cause)",
      [ncclRemoteError] = "a remote rank failed or left (ncclGetLastError names it)",
      [ncclInProgress] = "still in progress",
      [ncclTimeout] = "timeout (ncclGetLastError names the late ranks)",
  };
  return (unsigned)result < ncclNumResults ? texts[result] : "unknown result code";
}
WITH_ALIAS(ncclGetErrorString);

const char *ncclGetLastError(ncclComm_t comm) {
  (void)comm;
  return last_error;
}
WITH_ALIAS(ncclGetLastError);
