// The probe's kernel for the CUDA emulator, which runs no PTX.

#include "runtime/device/EmulatedKernelAbi.h"
#include "tools/raddle-probe/Kernel.h"

namespace raddle::probe {

emulator::Hooks hooks asm("raddle.hooks");

static void runThread(const uint64_t *parameters) {
  uint32_t index = hooks.blockIndex() * kThreads + hooks.threadIndex();
  reinterpret_cast<uint32_t *>(parameters[0])[index] = resultOf(index);
}

emulator::EmulatedKernel kernel asm("raddle.kernel.probe") = {
    .run = runThread, .parameterCount = 1, .threads = kThreads};

} // namespace raddle::probe
