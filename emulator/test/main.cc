#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

constexpr int TIMEOUT_SECONDS = 60;

static bool passes(const Test& test) {
  pid_t child = fork();
  if (child == 0) {
    alarm(TIMEOUT_SECONDS);
    unsetenv("CUDA_VISIBLE_DEVICES");
    for (const char* knob : test.knobs) putenv(const_cast<char*>(knob));
    useDevice(0);
    test.body();
    std::_Exit(0);
  }
  int outcome = -1;
  waitpid(child, &outcome, 0);
  if (outcome != 0) std::fprintf(stderr, "FAILED: %s\n", test.name);
  return outcome == 0;
}

int main() {
  size_t passed = 0;
  for (const Test& test : tests) passed += passes(test);
  std::printf("emulator: %zu of %zu tests passed\n", passed, tests.size());
  return passed != tests.size();
}
