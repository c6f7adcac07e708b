#pragma once

namespace emulator {

// Installs a handler, so that a kernel's bad access fails its device instead of the process.
void catchFaults();

}  // namespace emulator
