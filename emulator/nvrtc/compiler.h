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

// The bytes of a shared object, from the cache if it is there. Throws with the compiler's messages.
std::string compile(Source source);

}  // namespace emulator
