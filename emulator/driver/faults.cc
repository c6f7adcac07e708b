#include "faults.h"

#include <csignal>
#include <cstdio>

#include "block.h"

namespace emulator {

// The first fields of the data that a sanitizer check passes to its handler.
struct SourceLine {
  const char* file;
  unsigned line;
};

namespace {

struct sigaction previousAction;

void onFault(int signal, siginfo_t* info, void* context) {
  if (currentThread) {
    pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
    char what[64];
    std::snprintf(what, sizeof(what), "used the illegal address %p", info->si_addr);
    Block::current().fail(ILLEGAL_ADDRESS, what);
  }
  // Chain to the previous handler, because a JVM causes faults in normal operation.
  if (previousAction.sa_flags & SA_SIGINFO)
    return previousAction.sa_sigaction(signal, info, context);
  sigaction(signal, &previousAction, nullptr);  // The access is repeated, and faults again.
}

}  // namespace

void catchFaults() {
  static std::once_flag once;
  std::call_once(once, [] {
    sigaction(SIGSEGV, nullptr, &previousAction);
    struct sigaction action = previousAction;
    action.sa_sigaction = onFault;
    action.sa_flags |= SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
  });
}

void trap() { Block::current().fail(LAUNCH_FAILED, "trapped"); }

// The checks of -fsanitize=alignment call this.
extern "C" EMULATOR_EXPORT void __ubsan_handle_type_mismatch_v1_abort(void* data, void* address) {
  const SourceLine& where = *static_cast<SourceLine*>(data);
  char what[512];
  std::snprintf(what, sizeof(what), "used the misaligned address %p at %s:%u", address, where.file,
                where.line);
  Block::current().fail(MISALIGNED_ADDRESS, what);
}

}  // namespace emulator
