// Shapes, devices, and the options of a new tensor.

#ifndef RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_OPTIONS_H
#define RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_OPTIONS_H

#include "scalars.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

/// Two plug-ins in one process must not share such a function's variables.
#define RADDLE_PRIVATE __attribute__((visibility("hidden")))

// NOLINTBEGIN(readability-identifier-naming): these are PyTorch's names.
namespace raddle::ext {

using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;
using SymInt = int64_t;

/// Unlike PyTorch's, it owns its elements.
template <class T> class ArrayRef : public std::vector<T> {
public:
  ArrayRef() = default;
  ArrayRef(const T &only) : std::vector<T>{only} {}
  ArrayRef(std::initializer_list<T> items) : std::vector<T>(items) {}
  ArrayRef(std::vector<T> items) : std::vector<T>(std::move(items)) {}
  ArrayRef(const T *first, size_t count)
      : std::vector<T>(first, first + count) {}

  std::vector<T> vec() const { return *this; }
  bool equals(const ArrayRef &other) const { return *this == other; }
  ArrayRef slice(size_t first, size_t count) const {
    RADDLE_CHECK(first + count <= this->size());
    return ArrayRef(this->data() + first, count);
  }
  ArrayRef slice(size_t first) const {
    return slice(first, this->size() - first);
  }

  friend std::ostream &operator<<(std::ostream &out, const ArrayRef &items) {
    out << '[';
    for (size_t i = 0; i < items.size(); ++i)
      out << (i == 0 ? "" : ", ") << items[i];
    return out << ']';
  }
};
using IntArrayRef = ArrayRef<int64_t>;
using SymIntArrayRef = IntArrayRef;

namespace detail {
/// What a call of an operator has, for as long as it lasts.
struct Frame {
  const raddle_call *call;
  /// The results whose memory a new tensor has taken.
  std::vector<bool> isTaken;
};

RADDLE_PRIVATE inline Frame *&currentFrame() {
  static thread_local Frame *frame = nullptr;
  return frame;
}

inline const raddle_call &currentCall() {
  RADDLE_CHECK(currentFrame(),
               "only an operator's own thread may make tensors");
  return *currentFrame()->call;
}
} // namespace detail

enum class DeviceType : uint8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;

class Device {
public:
  Device(DeviceType kind, int number = -1) : kind(kind), number(number) {}

  DeviceType type() const { return kind; }
  int index() const { return number; }
  bool is_cuda() const { return kind == kCUDA; }
  bool is_cpu() const { return kind == kCPU; }
  /// An operator sees one GPU.
  bool operator==(const Device &other) const { return kind == other.kind; }
  bool operator!=(const Device &other) const { return kind != other.kind; }
  friend std::ostream &operator<<(std::ostream &out, const Device &device) {
    return out << (device.is_cuda() ? "cuda" : "cpu");
  }

private:
  DeviceType kind;
  int number;
};

class TensorOptions {
public:
  TensorOptions() = default;
  TensorOptions(ScalarType type) : type(type) {}
  TensorOptions(Device place) : place(place) {}

  ScalarType dtype() const { return type.value_or(kFloat); }
  Device device() const { return place.value_or(kCPU); }
  TensorOptions dtype(ScalarType other) const { return merge_in(other); }
  TensorOptions device(Device other) const { return merge_in(other); }
  TensorOptions requires_grad(bool) const { return *this; }
  /// These options, but for what `other` sets.
  TensorOptions merge_in(TensorOptions other) const {
    other.type = other.type ? other.type : type;
    other.place = other.place ? other.place : place;
    return other;
  }

private:
  optional<ScalarType> type;
  optional<Device> place;
};

inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions device(Device place) { return place; }

} // namespace raddle::ext
// NOLINTEND(readability-identifier-naming)

#endif // RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_OPTIONS_H
