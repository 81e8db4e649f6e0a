// A context and a stream on the emulated driver, for the length of a test.

#ifndef RADDLE_TEST_UNIT_EMULATOR_EMULATEDGPU_H
#define RADDLE_TEST_UNIT_EMULATOR_EMULATEDGPU_H

#include <cuda.h>
#include <gmock/gmock.h>

#define EXPECT_CU(call) EXPECT_EQ(::raddle::describe(call), "CUDA_SUCCESS")

namespace raddle {

inline std::string describe(CUresult result) {
  const char *text = nullptr;
  cuGetErrorString(result, &text);
  return text ? text : "an unknown error";
}

struct EmulatedGpu {
  explicit EmulatedGpu(CUdevice device = 0) : device(device) {
    CUcontext context = nullptr;
    EXPECT_CU(cuInit(0));
    EXPECT_CU(cuDevicePrimaryCtxRetain(&context, device));
    EXPECT_CU(cuCtxPushCurrent(context));
    EXPECT_CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  }
  EmulatedGpu(const EmulatedGpu &) = delete;
  ~EmulatedGpu() {
    EXPECT_CU(cuCtxPopCurrent(nullptr));
    EXPECT_CU(cuDevicePrimaryCtxRelease(device));
  }

  static CUdeviceptr allocate(size_t floats) {
    CUdeviceptr address = 0;
    EXPECT_CU(cuMemAlloc(&address, floats * sizeof(float)));
    return address;
  }

  CUdeviceptr upload(const std::vector<float> &values) const {
    CUdeviceptr address = allocate(values.size());
    EXPECT_CU(cuMemcpyHtoDAsync(address, values.data(),
                                values.size() * sizeof(float), stream));
    EXPECT_CU(cuStreamSynchronize(stream));
    return address;
  }

  std::vector<float> download(CUdeviceptr address, size_t floats) const {
    std::vector<float> values(floats);
    EXPECT_CU(cuMemcpyDtoHAsync(values.data(), address, floats * sizeof(float),
                                stream));
    EXPECT_CU(cuStreamSynchronize(stream));
    return values;
  }

  CUdevice device;
  CUstream stream = nullptr;
};

} // namespace raddle

#endif // RADDLE_TEST_UNIT_EMULATOR_EMULATEDGPU_H
