#pragma once

namespace emulator {

// From now on, a kernel's bad access fails its device and leaves the process running.
void catchFaults();

}  // namespace emulator
