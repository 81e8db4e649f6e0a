// Builds one library call and runs it on the emulator's stand-ins.

#ifndef RADDLE_TEST_UNIT_OPS_LIBRARYFIXTURE_H
#define RADDLE_TEST_UNIT_OPS_LIBRARYFIXTURE_H

#include "ops/cuda/Libraries.h"
#include "runtime/format/ElementType.h"
#include "test/unit/emulator/EmulatedGpu.h"
#include "test/unit/runtime/Fixture.h"

#include <dlfcn.h>
#include <numeric>
#include <random>

namespace raddle::test {

using Index = std::vector<int64_t>;

/// Calls `visit` with every index of `shape`.
template <typename Visit> void forEachIndex(const Index &shape, Visit visit) {
  int64_t count =
      std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  Index index(shape.size());
  for (int64_t flat = 0; flat < count; ++flat) {
    for (int64_t dim = 0, rest = flat; dim < std::ssize(shape);
         rest /= shape[dim++])
      index[dim] = rest % shape[dim];
    visit(index);
  }
}

struct Layout {
  Index shape, strides;
  int64_t offset = 0;
};

/// An operand, and what its whole buffer held at first.
struct Array : Layout {
  int64_t position(const Index &index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(),
                              offset);
  }
  double operator()(const Index &index) const {
    return values[position(index)];
  }

  format::ElementType type;
  CUdeviceptr address;
  std::vector<float> values;
};

class LibraryTest : public testing::Test {
protected:
  static Result<void *> findStandIn(const char *, const char *function) {
    if (void *address = dlsym(RTLD_DEFAULT, function))
      return address;
    return Error(Code::Unsupported, "no ", function);
  }

  /// Gives `operand` a buffer of random values that ends where the operand
  /// does.
  Array bind(format::Operand *operand, format::ElementType type,
             const Layout &layout) {
    Array array = {layout, type};
    operand->Clear();
    operand->set_buffer(buffers.size());
    operand->set_type(type);
    operand->set_offset(addSize(layout.offset));
    Index last;
    for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
      operand->add_shape(addSize(layout.shape[dim]));
      operand->add_strides(addSize(layout.strides[dim]));
      last.push_back(std::max<int64_t>(layout.shape[dim] - 1, 0));
    }
    array.values.resize(array.position(last) + 1);
    format::visitElementType(type, [&]<typename T>(T) {
      auto elements = std::make_unique<T[]>(array.values.size());
      for (size_t i = 0; i < array.values.size(); ++i) {
        elements[i] = T(std::uniform_real_distribution(-1.0F, 1.0F)(random));
        array.values[i] = static_cast<float>(elements[i]);
      }
      size_t sizeBytes = array.values.size() * sizeof(T);
      EXPECT_CU(cuMemAlloc(&array.address, sizeBytes));
      EXPECT_CU(cuMemcpyHtoDAsync(array.address, elements.get(), sizeBytes,
                                  gpu.stream));
      EXPECT_CU(cuStreamSynchronize(gpu.stream));
    });
    buffers.push_back(reinterpret_cast<void *>(array.address));
    return array;
  }

  std::shared_ptr<ops::Libraries::Prepared> prepare() {
    return take(libraries->prepare({kernel, sizes, buffers}));
  }

  /// Runs the call from a graph. It must write `expected` to each element of
  /// `result`, to the precision of its type, and nothing between them.
  void expectResult(const Array &result,
                    const std::function<double(const Index &)> &expected) {
    auto prepared = prepare();
    ASSERT_NE(prepared, nullptr);
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    EXPECT_CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_THAT(prepared->enqueue(buffers, workspace, gpu.stream), IsOk());
    EXPECT_CU(cuStreamEndCapture(gpu.stream, &graph));
    EXPECT_CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
    ASSERT_EQ(download(result), result.values);
    EXPECT_CU(cuGraphLaunch(executable, gpu.stream));

    double tolerance = result.type == format::F32   ? 1e-5
                       : result.type == format::F16 ? 0x1p-10
                                                    : 0x1p-7;
    std::vector<float> actual = download(result);
    int wrongCount = 0;
    forEachIndex(result.shape, [&](const Index &index) {
      double wanted = expected(index);
      float &value = actual[result.position(index)];
      wrongCount +=
          !(std::abs(value - wanted) <= tolerance * (1 + std::abs(wanted)));
      value = result.values[result.position(index)];
    });
    EXPECT_EQ(wrongCount, 0);
    EXPECT_EQ(actual, result.values);
  }

  EmulatedGpu gpu;
  std::unique_ptr<ops::Libraries> libraries =
      ops::Libraries::create(findStandIn, /*computeCapability=*/90);
  void *workspace = reinterpret_cast<void *>(
      EmulatedGpu::allocate(ops::Libraries::kWorkspaceBytes / sizeof(float)));
  format::Kernel kernel;
  std::vector<int64_t> sizes;
  std::vector<void *> buffers;

private:
  uint32_t addSize(int64_t value) {
    sizes.push_back(value);
    return sizes.size() - 1;
  }

  std::vector<float> download(const Array &array) const {
    std::vector<float> values(array.values.size());
    format::visitElementType(array.type, [&]<typename T>(T) {
      auto elements = std::make_unique<T[]>(values.size());
      EXPECT_CU(cuMemcpyDtoHAsync(elements.get(), array.address,
                                  values.size() * sizeof(T), gpu.stream));
      EXPECT_CU(cuStreamSynchronize(gpu.stream));
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<float>(elements[i]);
    });
    return values;
  }

  std::mt19937 random;
};

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_OPS_LIBRARYFIXTURE_H
