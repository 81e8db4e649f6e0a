// Builds plans by hand, around the kernels of TestKernels.cpp.

#ifndef RADDLE_TEST_UNIT_RUNTIME_TESTPLAN_H
#define RADDLE_TEST_UNIT_RUNTIME_TESTPLAN_H

#include "runtime/format/PlanWriter.h"
#include "runtime/format/Tensor.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {

using format::Buffer;
using format::Size;
using Buffers = std::vector<Buffer>;

enum class Target : uint8_t { Cpu, EmulatedCuda };

// GoogleTest looks for this name.
// NOLINTNEXTLINE(readability-identifier-naming)
inline void PrintTo(Target target, std::ostream *out) {
  *out << (target == Target::Cpu ? "Cpu" : "EmulatedCuda");
}

/// Skips the test if this build cannot run plans for `target`.
inline void requireTarget(Target target) {
#ifndef RADDLE_HAS_CUDA
  if (target != Target::Cpu)
    GTEST_SKIP() << "this build has no CUDA device";
#endif
}

Buffer makeBuffer(Buffer::Space space, int index);

/// Every `uint32_t` here is a size.
class TestPlan {
public:
  explicit TestPlan(const std::string &path, const std::vector<int> &mesh = {},
                    Target target = Target::Cpu);

  uint32_t constant(int64_t value);
  uint32_t combine(Size::Kind kind, uint32_t lhs, uint32_t rhs);
  /// The extent of a dimension of an input, which may be declared later.
  uint32_t extent(const std::string &name, int input, int dim);
  uint32_t coordinate(int axis);
  /// Which of `count` microbatches a call is for.
  uint32_t microbatch(int count);

  Buffer input(const std::string &name, format::ElementType type,
               const std::vector<uint32_t> &shape);
  Buffer output(const std::string &name, format::ElementType type,
                const std::vector<uint32_t> &shape);
  /// One part for all ranks, or one for each.
  Buffer weight(const std::vector<std::span<const std::byte>> &parts);
  Buffer floats(const std::vector<float> &values) {
    return weight({bytesOf(values)});
  }
  Buffer allocate(uint32_t floatCount, const Buffers &restsOn = {});
  /// Only within a routine.
  Buffer keep(uint32_t floatCount);
  /// State is a box of the last state tensor, from `start`.
  Buffer variable(format::Variable::Kind kind, uint32_t floatCount,
                  std::optional<uint32_t> start = {});
  void stateTensor(const std::string &name, const std::vector<float> &values);
  static Buffer slot(int index);

  void launch(const std::string &kernel, uint32_t tasks, const Buffers &reads,
              const Buffer &write);
  /// Adds the wait too.
  format::Collective &collective(format::Collective::Kind kind, int axis,
                                 uint32_t columns, const Buffer &read,
                                 const Buffer &write);
  /// The steps that `body` adds become the body of a repeat.
  void repeat(const std::vector<Buffers> &iterations,
              const std::function<void()> &body);

  void send(const Buffer &read, uint32_t floatCount, int stage, int channel);
  void receive(const Buffer &write, uint32_t floatCount, int stage,
               int channel);
  /// The steps that the bodies add become a routine, whose index is returned.
  int routine(
      const std::string &name, const std::function<void()> &body,
      const std::function<void()> &resumedBody = [] {});
  void call(int routine, int microbatch = 0, int frame = 0,
            bool resumes = false);
  void hook(format::Hook::Kind kind);
  /// For the caller to say what it does.
  format::Step &addStep(const Buffers &reads, const Buffers &writes);
  uint32_t blob(std::span<const std::byte> bytes) {
    return take(writer.appendBlob(bytes));
  }

  /// What follows goes into the program of the next stage.
  void addStage() { steps = manifest.add_programs()->mutable_steps(); }
  format::Program &program() { return *manifest.mutable_programs()->rbegin(); }

  Status finish() { return writer.finish(manifest); }

  format::Manifest manifest;

private:
  uint32_t bytesIn(uint32_t floatCount);

  format::PlanWriter writer;
  format::Routine *openRoutine = nullptr;
  google::protobuf::RepeatedPtrField<format::Step> *steps;
};

/// `y = table[ids] + x`, summed over the devices, with `ids` and `x` of length
/// `n`, which is at most 1000. The table on rank r is (r + 1) * [1, 2, 3, 4].
void writeLookUpPlan(const std::string &path, int devices = 1,
                     Target target = Target::Cpu);

/// The folder that holds the build's `bin` and `lib`.
std::filesystem::path buildFolder();

/// A tensor that owns its shape and elements.
struct Tensor {
  template <typename T>
  Tensor(std::string name, format::ElementType type, format::Shape shape,
         const std::vector<T> &values)
      : name(std::move(name)), type(type), shape(std::move(shape)),
        bytes(valuesOf<std::byte>(bytesOf(values))) {}
  Tensor(std::string name, const std::vector<float> &values)
      : Tensor(std::move(name), format::F32, {std::ssize(values)}, values) {}

  operator format::TensorView() const { return {name, type, shape, bytes}; }

  std::string name;
  format::ElementType type;
  format::Shape shape;
  std::vector<std::byte> bytes;
};

inline std::vector<format::TensorView>
viewsOf(const std::vector<Tensor> &tensors) {
  return {tensors.begin(), tensors.end()};
}

/// Writes a safetensors file.
Status writeTensors(const std::string &path,
                    const std::vector<Tensor> &tensors);

/// Inputs for `writeLookUpPlan`, with each element of `x` 0.5.
std::vector<Tensor> lookUpInputs(const std::vector<int64_t> &ids);

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_RUNTIME_TESTPLAN_H
