#pragma once
#include <map>
#include <string>
#include <vector>

namespace emulator {

struct Source {
  std::string text;
  std::map<std::string, std::string> headers;
  std::vector<std::string> options;  // for g++
};

// Compiles the source, or finds it in the cache, and returns the bytes of the shared object. If the
// compiler fails, the exception has its messages.
std::string compile(Source source);

}  // namespace emulator
