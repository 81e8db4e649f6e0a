// A view of a dense tensor, with the part of ATen that launch code uses.

#ifndef RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_TENSOR_H
#define RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_TENSOR_H

#include "options.h"

#include <exception>
#include <functional>
#include <mutex>
#include <numeric>

// NOLINTBEGIN(readability-identifier-naming): these are PyTorch's names.
namespace raddle::ext {

template <class T> struct DefaultPtrTraits {
  using PtrType = T *;
};
template <class T> struct RestrictPtrTraits {
  using PtrType = T *__restrict__;
};

/// Indexes as `a[i][j]`, on the host or in a kernel.
template <class T, size_t Rank,
          template <class> class Traits = DefaultPtrTraits,
          class Index = int64_t>
class TensorAccessor {
public:
  template <class Given>
  RADDLE_HOST_DEVICE TensorAccessor(T *first, const Given *sizes,
                                    const Given *strides)
      : first(first) {
    for (size_t dim = 0; dim < Rank; ++dim) {
      extents[dim] = Index(sizes[dim]);
      steps[dim] = Index(strides[dim]);
    }
  }

  RADDLE_HOST_DEVICE T *data() const { return first; }
  RADDLE_HOST_DEVICE Index size(Index dim) const { return extents[dim]; }
  RADDLE_HOST_DEVICE Index stride(Index dim) const { return steps[dim]; }
  RADDLE_HOST_DEVICE decltype(auto) operator[](Index i) const {
    if constexpr (Rank == 1)
      return first[i * steps[0]];
    else
      return TensorAccessor<T, Rank - 1, Traits, Index>(first + i * steps[0],
                                                        extents + 1, steps + 1);
  }

private:
  T *first;
  Index extents[Rank], steps[Rank];
};

template <class T, size_t Rank,
          template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = TensorAccessor<T, Rank, Traits, int32_t>;
template <class T, size_t Rank,
          template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = TensorAccessor<T, Rank, Traits, int64_t>;

/// Always contiguous. Copies share its memory, which lasts until the operator
/// returns.
class Tensor {
public:
  Tensor() = default;
  Tensor(void *memory, IntArrayRef shape, ScalarType type, Device place)
      : memory(memory), shape(std::move(shape)), steps(this->shape),
        element(type), place(place), isDefined(true) {
    int64_t step = 1;
    for (size_t dim = steps.size(); dim-- > 0;)
      step *= std::max<int64_t>(std::exchange(steps[dim], step), 1);
  }

  bool defined() const { return isDefined; }
  int64_t dim() const { return int64_t(shape.size()); }
  int64_t ndimension() const { return dim(); }
  const IntArrayRef &sizes() const { return shape; }
  const IntArrayRef &sym_sizes() const { return shape; }
  const IntArrayRef &strides() const { return steps; }
  int64_t size(int64_t axis) const { return shape[wrap(axis)]; }
  int64_t sym_size(int64_t axis) const { return size(axis); }
  int64_t stride(int64_t axis) const { return steps[wrap(axis)]; }
  int64_t numel() const {
    return std::accumulate(shape.begin(), shape.end(), int64_t(isDefined),
                           std::multiplies<>());
  }
  int64_t element_size() const { return int64_t(elementSize(element)); }
  size_t nbytes() const { return size_t(numel() * element_size()); }

  ScalarType scalar_type() const { return element; }
  ScalarType dtype() const { return element; }
  bool is_floating_point() const { return element >= kHalf; }
  Device device() const { return place; }
  int get_device() const { return place.index(); }
  bool is_cuda() const { return place.is_cuda(); }
  bool is_cpu() const { return place.is_cpu(); }
  TensorOptions options() const { return TensorOptions(element).device(place); }
  /// For the older `x.type().is_cuda()`, and dispatch on `x.type()`.
  struct Kind : Device {
    ScalarType element;
    ScalarType scalarType() const { return element; }
    operator ScalarType() const { return element; }
  };
  Kind type() const { return {place, element}; }
  static bool is_contiguous() { return true; }
  Tensor contiguous() const { return *this; }

  void *data_ptr() const { return memory; }
  void *mutable_data_ptr() const { return memory; }
  const void *const_data_ptr() const { return memory; }
  template <class T> T *data_ptr() const {
    constexpr ScalarType wanted =
        detail::TypeCode<std::remove_const_t<T>>::value;
    RADDLE_CHECK(element == wanted, "expected a tensor of ", wanted,
                 ", not of ", element);
    return static_cast<T *>(memory);
  }
  template <class T> T *data() const { return data_ptr<T>(); }
  template <class T> T *mutable_data_ptr() const { return data_ptr<T>(); }
  template <class T> const T *const_data_ptr() const { return data_ptr<T>(); }

  template <class T, size_t Rank,
            template <class> class Traits = DefaultPtrTraits,
            class Index = int64_t>
  TensorAccessor<T, Rank, Traits, Index> accessor() const {
    RADDLE_CHECK(shape.size() == Rank, "expected ", Rank, " dimensions, not ",
                 shape);
    return {data_ptr<T>(), shape.data(), steps.data()};
  }
  template <class T, size_t Rank,
            template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor32() const {
    RADDLE_CHECK(numel() <= INT32_MAX,
                 "the tensor is too large for 32-bit indices");
    return accessor<T, Rank, Traits, int32_t>();
  }
  template <class T, size_t Rank,
            template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor64() const {
    return accessor<T, Rank, Traits>();
  }

  /// One extent may be -1.
  Tensor view(IntArrayRef extents) const {
    auto open = std::find(extents.begin(), extents.end(), -1);
    int64_t rest = -Tensor(memory, extents, element, place).numel();
    if (open != extents.end() && rest > 0)
      *open = numel() / rest;
    Tensor result(memory, extents, element, place);
    auto isNegative = [](int64_t extent) { return extent < 0; };
    RADDLE_CHECK(result.numel() == numel() &&
                     std::none_of(extents.begin(), extents.end(), isNegative),
                 "cannot view ", shape, " as ", extents);
    return result;
  }
  Tensor reshape(const IntArrayRef &extents) const { return view(extents); }
  Tensor view_as(const Tensor &other) const { return view(other.shape); }

  template <class Number,
            class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  const Tensor &fill_(Number value) const {
    detail::dispatchAll(element, [&](auto tag) {
      auto repeated = typename decltype(tag)::type(value);
      const raddle_call &call = detail::currentCall();
      RADDLE_CHECK(call.fill(&call, memory, &repeated, sizeof repeated,
                             size_t(numel())) == RADDLE_OK);
    });
    return *this;
  }
  const Tensor &zero_() const { return fill_(0); }
  /// It neither converts nor broadcasts.
  const Tensor &copy_(const Tensor &source) const {
    RADDLE_CHECK(source.shape == shape && source.element == element,
                 "expected ", element, shape, ", not ", source.element,
                 source.shape);
    const raddle_call &call = detail::currentCall();
    if (source.memory != memory)
      RADDLE_CHECK(call.copy(&call, memory, source.memory, nbytes()) ==
                   RADDLE_OK);
    return *this;
  }

  Tensor new_empty(const IntArrayRef &extents,
                   TensorOptions changes = {}) const;
  Tensor new_zeros(const IntArrayRef &extents,
                   TensorOptions changes = {}) const {
    return new_empty(extents, changes).zero_();
  }
  Tensor clone() const { return new_empty(shape).copy_(*this); }

private:
  size_t wrap(int64_t axis) const {
    RADDLE_CHECK(-dim() <= axis && axis < dim(), "a tensor of ", shape,
                 " has no dimension ", axis);
    return size_t(axis < 0 ? axis + dim() : axis);
  }

  void *memory = nullptr;
  IntArrayRef shape, steps;
  ScalarType element = kFloat;
  Device place = kCPU;
  bool isDefined = false;
};

using TensorList = ArrayRef<Tensor>;

namespace detail {
inline Tensor wrap(const raddle_view &view) {
  int32_t gpu = currentCall().device;
  return {view.data, IntArrayRef(view.shape, view.rank), ScalarType(view.type),
          Device(gpu < 0 ? kCPU : kCUDA, gpu)};
}

inline Tensor allocate(const IntArrayRef &shape, ScalarType type) {
  for (int64_t extent : shape)
    RADDLE_CHECK(extent >= 0, "cannot make a tensor of ", shape);
  const raddle_call &call = currentCall();
  size_t bytes = Tensor(nullptr, shape, type, kCPU).nbytes();
  void *memory = call.allocate(&call, std::max<size_t>(bytes, 1));
  RADDLE_CHECK(memory, "out of memory for ", type, shape);
  return wrap({int32_t(type), shape.size(), shape.data(), memory});
}
} // namespace detail

/// It must be on the operator's device. Where it can, it takes the memory of a
/// result, so that returning it costs no copy.
inline Tensor empty(const IntArrayRef &shape, TensorOptions options = {}) {
  const raddle_call &call = detail::currentCall();
  RADDLE_CHECK(options.device().is_cuda() == (call.device >= 0),
               "the operator does not run on the ", options.device(),
               ", so it cannot make a tensor there");
  for (size_t i = 0; i < call.result_count; ++i) {
    Tensor result = detail::wrap(call.results[i]);
    std::vector<bool> &isTaken = detail::currentFrame()->isTaken;
    if (!isTaken[i] && result.sizes() == shape &&
        result.dtype() == options.dtype()) {
      isTaken[i] = true;
      return result;
    }
  }
  return detail::allocate(shape, options.dtype());
}

inline Tensor Tensor::new_empty(const IntArrayRef &extents,
                                TensorOptions changes) const {
  return empty(extents, options().merge_in(changes));
}

inline Tensor empty_symint(const IntArrayRef &shape,
                           TensorOptions options = {}) {
  return empty(shape, options);
}
inline Tensor zeros(const IntArrayRef &shape, TensorOptions options = {}) {
  return empty(shape, options).zero_();
}
inline Tensor ones(const IntArrayRef &shape, TensorOptions options = {}) {
  return empty(shape, options).fill_(1);
}
template <class Number>
Tensor full(const IntArrayRef &shape, Number value, TensorOptions options) {
  return empty(shape, options).fill_(value);
}
inline Tensor empty_like(const Tensor &model, TensorOptions changes = {}) {
  return model.new_empty(model.sizes(), changes);
}
inline Tensor zeros_like(const Tensor &model, TensorOptions changes = {}) {
  return empty_like(model, changes).zero_();
}
inline Tensor ones_like(const Tensor &model, TensorOptions changes = {}) {
  return empty_like(model, changes).fill_(1);
}
template <class Number>
Tensor full_like(const Tensor &model, Number value,
                 TensorOptions changes = {}) {
  return empty_like(model, changes).fill_(value);
}

inline Device device_of(const Tensor &tensor) { return tensor.device(); }

/// Calls `body(first, end)` on the plan's threads, for ranges of about `grain`
/// numbers or more.
template <class Body>
void parallel_for(int64_t first, int64_t end, int64_t grain, const Body &body) {
  if (end <= first)
    return;
  grain = std::max<int64_t>(grain, 1);
  detail::Frame *frame = detail::currentFrame();
  if (!frame || end - first <= grain)
    return (void)body(first, end);

  std::exception_ptr failure;
  std::mutex mutex;
  auto runChunks = [&](int64_t from, int64_t to) {
    try {
      body(first + from * grain, std::min(end, first + to * grain));
    } catch (...) {
      std::lock_guard<std::mutex> lock(mutex);
      failure = std::current_exception();
    }
  };
  // With no frame, a nested loop stays on its thread.
  detail::currentFrame() = nullptr;
  frame->call->share(
      frame->call, (end - first + grain - 1) / grain,
      [](void *context, int64_t from, int64_t to) {
        (*static_cast<decltype(runChunks) *>(context))(from, to);
      },
      &runChunks);
  detail::currentFrame() = frame;
  if (failure)
    std::rethrow_exception(failure);
}

namespace internal {
constexpr int64_t GRAIN_SIZE = 32768;
} // namespace internal

} // namespace raddle::ext
// NOLINTEND(readability-identifier-naming)

#endif // RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_TENSOR_H
