// Puts our descriptors to the real libraries, as far as they go without a GPU.

#include "test/unit/ops/LibraryFixture.h"

#include <cublasLt.h>
#include <cudnn_graph.h>

#include <map>

// The handle attributes are deprecated.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace raddle::test {
namespace {

using enum format::ElementType;

constexpr std::string_view kHopper = R"({"deviceVer": 900, "driverVer": 13000,
  "deviceName": "H100", "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
  "multiProcessorCount": 132, "warpSize": 32, "supportCoopLaunch": 1,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536,
  "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
  "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85029158912,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "l2CacheSize": 52428800})";

void *cudnn = nullptr;
cudnnBackendDescriptor_t device = nullptr;
/// Finalising a plan loads its code onto a GPU, so that step is left out.
cudnnBackendDescriptor_t unfinishedPlan = nullptr;

#define RADDLE_REAL(name) reinterpret_cast<decltype(&name)>(dlsym(cudnn, #name))

/// Names the device by its description wherever we name it by a handle.
cudnnStatus_t setAttribute(void *descriptor, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type, int64_t count,
                           const void *values) {
  auto set = RADDLE_REAL(cudnnBackendSetAttribute);
  auto setDevice = [&](cudnnBackendAttributeName_t attribute) {
    return set(descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
               &device);
  };
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
    return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    unfinishedPlan = descriptor;
    return setDevice(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
    EXPECT_EQ(setDevice(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP),
              CUDNN_STATUS_SUCCESS);
  return set(descriptor, name, type, count, values);
}

cudnnStatus_t finalize(void *descriptor) {
  return descriptor == unfinishedPlan
             ? CUDNN_STATUS_SUCCESS
             : RADDLE_REAL(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t getAttribute(void *descriptor, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type, int64_t capacity,
                           int64_t *count, void *values) {
  if (descriptor != unfinishedPlan)
    return RADDLE_REAL(cudnnBackendGetAttribute)(descriptor, name, type,
                                                 capacity, count, values);
  unfinishedPlan = nullptr;
  *count = 1;
  return CUDNN_STATUS_SUCCESS;
}

cublasStatus_t findNoAlgorithm(void *, void *, void *, void *, void *, void *,
                               void *, int, void *, int *count) {
  *count = 0;
  return CUBLAS_STATUS_SUCCESS;
}

Result<void *> findReal(const char *library, const char *function) {
  static const std::map<std::string_view, void *> kReplacements = {
      {"cublasLtCreate", reinterpret_cast<void *>(cublasLtCreate)},
      {"cublasLtDestroy", reinterpret_cast<void *>(cublasLtDestroy)},
      {"cublasLtMatmulAlgoGetHeuristic",
       reinterpret_cast<void *>(findNoAlgorithm)},
      {"cudnnCreate", reinterpret_cast<void *>(cudnnCreate)},
      {"cudnnDestroy", reinterpret_cast<void *>(cudnnDestroy)},
      {"cudnnBackendSetAttribute", reinterpret_cast<void *>(setAttribute)},
      {"cudnnBackendGetAttribute", reinterpret_cast<void *>(getAttribute)},
      {"cudnnBackendFinalize", reinterpret_cast<void *>(finalize)}};
  if (auto found = kReplacements.find(function); found != kReplacements.end())
    return found->second;
  if (void *address = dlsym(dlopen(library, RTLD_NOW | RTLD_NOLOAD), function))
    return address;
  return Error(Code::Unsupported, library, " lacks ", function);
}

/// Its own symbols come before the stand-ins', which this program links.
void *openFromToolkit(const std::string &name) {
  for (const char *folder :
       {RADDLE_CUDA_ROOT "/lib64/", RADDLE_CUDA_ROOT "/lib/", ""})
    if (void *handle =
            dlopen((folder + name).c_str(), RTLD_NOW | RTLD_DEEPBIND))
      return handle;
  return nullptr;
}

class VendorTest : public LibraryTest {
protected:
  void SetUp() override {
    cudnn = openFromToolkit("libcudnn.so.9");
    // cuDNN offers no engine that it must compile unless it finds these.
    if (!cudnn || !openFromToolkit("libcublasLt.so.13") ||
        !openFromToolkit("libnvrtc.so.13") ||
        !openFromToolkit("stubs/libcuda.so"))
      GTEST_SKIP() << "cuDNN, cuBLASLt, NVRTC or the driver's stub is missing";
    libraries = ops::Libraries::create(findReal, /*computeCapability=*/90);
    if (device)
      return;
    RADDLE_REAL(cudnnBackendCreateDescriptor)
    (CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device);
    setAttribute(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                 CUDNN_TYPE_CHAR, kHopper.size() + 1, kHopper.data());
    ASSERT_EQ(finalize(device), CUDNN_STATUS_SUCCESS);
  }
};

TEST_F(VendorTest, CublasLtAcceptsEveryAttribute) {
  format::MatmulCall &call = *kernel.mutable_matmul();
  bind(call.mutable_lhs(), BF16, {{2, 3, 5}, {15, 5, 1}});
  bind(call.mutable_rhs(), BF16, {{2, 5, 7}, {0, 1, 5}});
  bind(call.mutable_result(), BF16, {{2, 3, 7}, {21, 7, 1}});
  bind(call.mutable_addend(), BF16, {{2, 3, 7}, {7, 0, 1}});
  bind(call.mutable_bias(), BF16, {{7}, {1}});
  call.set_activation(format::MatmulCall::GELU_TANH);
  EXPECT_THAT(libraries->prepare({kernel, sizes, buffers}), IsOk());
}

TEST_F(VendorTest, CudnnHasAnEngineForEachFormOfAttention) {
  forEachIndex({2, 3, 2}, [&](const Index &form) {
    int64_t queries = form[2] ? 37 : 1;
    Layout query = {{2, queries, 4, 64}, {queries * 256, 256, 64, 1}};
    Layout key = {{2, 37, 2, 64}, {4736, 128, 64, 1}};
    format::AttentionCall &call = *kernel.mutable_attention();
    call.Clear();
    call.set_is_causal(form[0]);
    bind(call.mutable_query(), BF16, query);
    bind(call.mutable_key(), BF16, key);
    bind(call.mutable_value(), BF16, key);
    bind(call.mutable_result(), BF16, query);
    if (form[1] != 0)
      bind(call.mutable_bias(), BF16,
           {{2, 4, queries, 37},
            form[1] == 1 ? Index{37, 0, 0, 1} : Index{0, 1369, 37, 1}});
    EXPECT_NE(prepare(), nullptr) << testing::PrintToString(form);
  });
}

TEST_F(VendorTest, CudnnHasAnExactEngineForUnevenlyPaddedConvolutions) {
  format::ConvolutionCall &call = *kernel.mutable_convolution();
  call.add_strides(2);
  call.add_dilations(1);
  call.add_pad_low(0);
  call.add_pad_high(1);
  call.set_groups(1);
  for (auto type : {F32, BF16})
    for (const Index &strides : {Index{96, 1, 3}, Index{96, 32, 1}}) {
      bind(call.mutable_input(), type, {{2, 3, 32}, strides});
      bind(call.mutable_filter(), type, {{8, 3, 3}, {9, 1, 3}});
      bind(call.mutable_result(), type, {{2, 8, 16}, {128, 1, 8}});
      EXPECT_NE(prepare(), nullptr);
    }
}

} // namespace
} // namespace raddle::test
