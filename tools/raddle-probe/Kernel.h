// A small kernel with a known result, which mixes integer and f32 arithmetic.

#ifndef RADDLE_TOOLS_RADDLE_PROBE_KERNEL_H
#define RADDLE_TOOLS_RADDLE_PROBE_KERNEL_H

#include <cstdint>

namespace raddle::probe {

/// Enough to reach every multiprocessor.
constexpr uint32_t kBlocks = 1024;
constexpr uint32_t kThreads = 128;

/// What thread `index` of the grid writes. The product is exact in f32.
inline uint32_t resultOf(uint32_t index) {
  uint32_t mixed = index * 1664525 + 1013904223;
  return mixed ^ static_cast<uint32_t>(static_cast<float>(mixed >> 12) * 3 + 1);
}

constexpr const char *kKernelName = "probe";
constexpr const char *kKernelPtx = R"ptx(
.version 7.0
.target sm_75
.address_size 64
.visible .entry probe(.param .u64 results) {
  .reg .b32 %block, %size, %thread, %index, %mixed, %part;
  .reg .f32 %real;
  .reg .b64 %address;
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, %size, %thread;
  mad.lo.u32 %mixed, %index, 1664525, 1013904223;
  shr.u32 %part, %mixed, 12;
  cvt.rn.f32.u32 %real, %part;
  fma.rn.f32 %real, %real, 3.0, 1.0;
  cvt.rzi.u32.f32 %part, %real;
  xor.b32 %mixed, %mixed, %part;
  ld.param.u64 %address, [results];
  cvta.to.global.u64 %address, %address;
  mad.wide.u32 %address, %index, 4, %address;
  st.global.u32 [%address], %mixed;
  ret;
}
)ptx";

} // namespace raddle::probe

#endif // RADDLE_TOOLS_RADDLE_PROBE_KERNEL_H
