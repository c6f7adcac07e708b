#include "kernels.h"

#include <set>

#include "../kernel/runtime.h"

namespace emulator {
namespace {

// Returns the last word before a position, and stores where it starts.
std::string wordBefore(const std::string& source, size_t position, size_t& start) {
  size_t last = source.find_last_not_of(" \t\n", position - 1);
  start = source.find_last_of(" \t\n*>", last) + 1;
  return source.substr(start, last + 1 - start);
}

// Erases the next occurrence of a word at or after `position`, and moves `position` there.
bool eraseNext(std::string& source, const std::string& word, size_t& position) {
  position = source.find(word, position);
  if (position == std::string::npos) return false;
  source.erase(position, word.size());
  return true;
}

// All threads share a __grid_constant__ parameter, so it becomes a reference.
void shareGridConstants(std::string& source) {
  for (size_t at = 0; eraseNext(source, "__grid_constant__", at);) {
    for (int depth = 0; at < source.size(); at++) {
      char c = source[at];
      if (depth == 0 && (c == ',' || c == ')')) break;
      depth += (c == '<' || c == '(') - (c == '>' || c == ')');
    }
    size_t name;
    wordBefore(source, at, name);
    source.insert(name, "&");
  }
}

}  // namespace

std::string exportKernels(std::string source) {
  shareGridConstants(source);
  std::set<std::string> names;
  for (size_t at = 0, start; eraseNext(source, "__global__", at);) {
    names.insert(wordBefore(source, source.find('(', at), start));
  }
  for (const std::string& name : names) {
    source += "extern \"C\" __attribute__((visibility(\"default\"))) const emulator::Kernel " +
              (KERNEL_PREFIX + name) + " = emulator::describe<" + name + ">(" + name + ");\n";
  }
  return source;
}

}  // namespace emulator
