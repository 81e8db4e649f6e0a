// What every entry point of the emulated driver has in common.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_DRIVER_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_DRIVER_H

#include "runtime/format/Status.h"

#include <cuda.h>

#include <map>
#include <memory>
#include <mutex>

namespace raddle::emulator {

/// Guards all the emulator's state. Work runs under it too.
std::recursive_mutex &driverMutex();

/// Returns `code`, for which `cuGetErrorString` then gives `message`.
CUresult explain(CUresult code, std::string message);
template <typename... Pieces>
CUresult fail(CUresult code, const Pieces &...pieces) {
  return explain(code, joinText(pieces...));
}
inline CUresult invalidValue(const char *reason) {
  return explain(CUDA_ERROR_INVALID_VALUE, reason);
}

/// Makes every call fail until the last context is released.
CUresult failForGood(const Error &fault);

/// Fails if the thread has no context, or the device has faulted.
CUresult checkContext();
/// The device of the thread's context, which it must have.
CUdevice currentDevice();

/// The value of an environment variable, if that is a number.
std::optional<uint64_t> setting(const char *variable);

/// Releasing the last context calls these.
void discardWork();
void discardMemory();

/// The live objects of one kind, so that a stale handle is an error and never a
/// crash. No handle is used twice.
template <typename Handle, typename Object> class Handles {
public:
  Handle add(Object object) {
    // Small numbers stand for the default streams.
    auto handle = reinterpret_cast<Handle>(++count << 8);
    objects.emplace(handle, std::move(object));
    return handle;
  }

  /// Null if there is no such object.
  Object *find(Handle handle) {
    auto found = objects.find(handle);
    return found == objects.end() ? nullptr : &found->second;
  }

  CUresult destroy(Handle handle) {
    return objects.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  }

  auto begin() { return objects.begin(); }
  auto end() { return objects.end(); }

private:
  std::map<Handle, Object> objects;
  uintptr_t count = 0;
};

} // namespace raddle::emulator

#define RADDLE_CU_TRY(...)                                                     \
  do {                                                                         \
    if (CUresult raddleCode = (__VA_ARGS__); raddleCode != CUDA_SUCCESS)       \
      return raddleCode;                                                       \
  } while (false)

/// Opens an entry point that needs a context.
#define RADDLE_ENTER_CONTEXT()                                                 \
  std::unique_lock lock(::raddle::emulator::driverMutex());                    \
  RADDLE_CU_TRY(::raddle::emulator::checkContext())

/// Declares `name`, a pointer to the object of `handle` in `table`.
#define RADDLE_RESOLVE(name, table, handle)                                    \
  auto *name = (table).find(handle);                                           \
  if (!name)                                                                   \
  return ::raddle::emulator::fail(CUDA_ERROR_INVALID_HANDLE,                   \
                                  "the " #name                                 \
                                  " was never created, or was destroyed")

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_DRIVER_H
