// The emulated driver's devices, contexts and errors. The devices of one
// process share their memory and their faults.

#include "runtime/device/emulator/Driver.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>
#include <vector>

struct CUctx_st {
  CUdevice device;
  int references = 0;
};

namespace raddle::emulator {

constexpr uint64_t kDefaultDeviceCount = 64;

static bool isInitialized = false;
static std::map<CUdevice, CUctx_st> primaryContexts;
static thread_local std::vector<CUcontext> contextStack;
static std::optional<std::string> stickyFault;
static thread_local std::pair<CUresult, const char *> lastExplained;

std::recursive_mutex &driverMutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

CUresult explain(CUresult code, std::string message) {
  // Callers may keep the driver's strings for ever.
  static std::set<std::string> messages;
  std::lock_guard lock(driverMutex());
  lastExplained = {code, messages.insert(std::move(message)).first->c_str()};
  return code;
}

CUresult failForGood(const Error &fault) {
  stickyFault = fault.message();
  return explain(CUDA_ERROR_LAUNCH_FAILED, *stickyFault);
}

CUresult checkContext() {
  if (!isInitialized)
    return CUDA_ERROR_NOT_INITIALIZED;
  if (contextStack.empty() || contextStack.back()->references == 0)
    return fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context");
  return stickyFault ? explain(CUDA_ERROR_LAUNCH_FAILED, *stickyFault)
                     : CUDA_SUCCESS;
}

CUdevice currentDevice() { return contextStack.back()->device; }

std::optional<uint64_t> setting(const char *variable) {
  const char *text = std::getenv(variable);
  uint64_t value = 0;
  if (!text ||
      std::from_chars(text, text + std::strlen(text), value).ec != std::errc())
    return std::nullopt;
  return value;
}

static int deviceCount() {
  return static_cast<int>(
      setting("RADDLE_EMULATOR_DEVICES").value_or(kDefaultDeviceCount));
}

static CUresult checkDevice(CUdevice device) {
  std::lock_guard lock(driverMutex());
  if (!isInitialized)
    return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && device < deviceCount() ? CUDA_SUCCESS
                                               : CUDA_ERROR_INVALID_DEVICE;
}

} // namespace raddle::emulator

using namespace raddle::emulator;

CUresult cuGetErrorName(CUresult error, const char **name) {
#define RADDLE_NAME(code)                                                      \
  case code:                                                                   \
    *name = #code;                                                             \
    return CUDA_SUCCESS
  switch (error) {
    RADDLE_NAME(CUDA_SUCCESS);
    RADDLE_NAME(CUDA_ERROR_CAPTURED_EVENT);
    RADDLE_NAME(CUDA_ERROR_ILLEGAL_STATE);
    RADDLE_NAME(CUDA_ERROR_INVALID_CONTEXT);
    RADDLE_NAME(CUDA_ERROR_INVALID_DEVICE);
    RADDLE_NAME(CUDA_ERROR_INVALID_HANDLE);
    RADDLE_NAME(CUDA_ERROR_INVALID_IMAGE);
    RADDLE_NAME(CUDA_ERROR_INVALID_VALUE);
    RADDLE_NAME(CUDA_ERROR_LAUNCH_FAILED);
    RADDLE_NAME(CUDA_ERROR_NO_DEVICE);
    RADDLE_NAME(CUDA_ERROR_NOT_FOUND);
    RADDLE_NAME(CUDA_ERROR_NOT_INITIALIZED);
    RADDLE_NAME(CUDA_ERROR_NOT_READY);
    RADDLE_NAME(CUDA_ERROR_NOT_SUPPORTED);
    RADDLE_NAME(CUDA_ERROR_OUT_OF_MEMORY);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_MERGE);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    RADDLE_NAME(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  default:
    *name = nullptr;
    return CUDA_ERROR_INVALID_VALUE;
  }
#undef RADDLE_NAME
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  if (error == CUDA_SUCCESS || error != lastExplained.first)
    return cuGetErrorName(error, text);
  *text = lastExplained.second;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  std::lock_guard lock(driverMutex());
  if (flags != 0)
    return invalidValue("cuInit takes no flags");
  if (deviceCount() == 0)
    return fail(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
  isInitialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  RADDLE_CU_TRY(checkDevice(0));
  *count = deviceCount();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  RADDLE_CU_TRY(checkDevice(ordinal));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  RADDLE_CU_TRY(checkDevice(device));
  std::snprintf(name, capacity, "Raddle's CUDA emulator");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  RADDLE_CU_TRY(checkDevice(device));
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    *value = 9;
    return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    *value = 0;
    return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    *value = INT32_MAX;
    return CUDA_SUCCESS;
  default:
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator lacks attribute ",
                attribute);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  std::lock_guard lock(driverMutex());
  RADDLE_CU_TRY(checkDevice(device));
  *context =
      &primaryContexts.try_emplace(device, CUctx_st{device}).first->second;
  ++(*context)->references;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  std::lock_guard lock(driverMutex());
  auto found = primaryContexts.find(device);
  if (found == primaryContexts.end() || found->second.references == 0)
    return fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
  --found->second.references;
  if (std::ranges::all_of(primaryContexts, [](const auto &entry) {
        return entry.second.references == 0;
      })) {
    discardWork();
    discardMemory();
    stickyFault.reset();
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (!context)
    return invalidValue("the context is null");
  contextStack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (contextStack.empty())
    return fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context");
  if (context)
    *context = contextStack.back();
  contextStack.pop_back();
  return CUDA_SUCCESS;
}
