// The descriptors of cuDNN's back-end API, as its stand-in holds them.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_CUDNNDESCRIPTOR_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_CUDNNDESCRIPTOR_H

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <vector>

namespace raddle::emulator {

struct CudnnDescriptor {
  using Name = cudnnBackendAttributeName_t;

  bool has(Name name) const {
    return values.contains(name) || children.contains(name);
  }

  /// Empty if the attribute is not set.
  template <typename T> std::vector<T> list(Name name) const {
    auto found = values.find(name);
    if (found == values.end())
      return {};
    std::vector<T> result(found->second.size() / sizeof(T));
    std::memcpy(result.data(), found->second.data(), found->second.size());
    return result;
  }

  template <typename T> T get(Name name, T fallback = {}) const {
    std::vector<T> found = list<T>(name);
    return found.empty() ? fallback : found[0];
  }

  const CudnnDescriptor &child(Name name) const { return children.at(name)[0]; }

  cudnnBackendDescriptorType_t type;
  bool isFinal = false;
  std::map<Name, std::vector<std::byte>> values;
  /// Copies of the descriptors that were given as attributes.
  std::map<Name, std::vector<CudnnDescriptor>> children;
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_CUDNNDESCRIPTOR_H
