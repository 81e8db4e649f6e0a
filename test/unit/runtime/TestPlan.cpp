// Fills in a manifest.

#include "test/unit/runtime/TestPlan.h"

#include "runtime/format/Mapping.h"
#include "runtime/format/Safetensors.h"

#include <sys/utsname.h>

namespace raddle::test {

using namespace format;

Buffer makeBuffer(Buffer::Space space, int index) {
  Buffer buffer;
  buffer.set_space(space);
  buffer.set_index(index);
  return buffer;
}

static void describe(Port &port, const std::string &name, ElementType type,
                     const std::vector<uint32_t> &shape) {
  port.set_name(name);
  port.set_type(type);
  port.mutable_shape()->Assign(shape.begin(), shape.end());
}

std::filesystem::path buildFolder() {
  return std::filesystem::canonical("/proc/self/exe")
      .parent_path()
      .parent_path();
}

TestPlan::TestPlan(const std::string &path, const std::vector<int> &mesh,
                   Target target)
    : writer(take(PlanWriter::create(path))),
      steps(manifest.add_programs()->mutable_steps()) {
  for (int extent : mesh) {
    MeshAxis &axis = *manifest.add_mesh();
    axis.set_name(joinText("axis", manifest.mesh_size()));
    axis.set_extent(extent);
  }
  Mapping kernels =
      take(Mapping::ofFile(buildFolder() / "lib/libRaddleTestKernels.so"));
  utsname host = {};
  uname(&host);
  if (target == Target::EmulatedCuda)
    manifest.mutable_cuda_code()->set_chip("sm_90");
  CpuCode &code = target == Target::Cpu
                      ? *manifest.mutable_cpu_code()
                      : *manifest.mutable_cuda_code()->mutable_emulated();
  code.set_blob(take(writer.appendBlob(kernels.bytes())));
  code.set_triple(joinText(host.machine, "-unknown-linux-gnu"));
  code.set_cpu("generic");
}

uint32_t TestPlan::constant(int64_t value) {
  manifest.add_sizes()->set_value(value);
  return manifest.sizes_size() - 1;
}

uint32_t TestPlan::combine(Size::Kind kind, uint32_t lhs, uint32_t rhs) {
  Size &size = *manifest.add_sizes();
  size.set_kind(kind);
  size.set_lhs(lhs);
  size.set_rhs(rhs);
  return manifest.sizes_size() - 1;
}

uint32_t TestPlan::coordinate(int axis) {
  uint32_t size = constant(manifest.symbols_size());
  manifest.mutable_sizes()->rbegin()->set_kind(Size::SYMBOL);
  manifest.add_symbols()->set_mesh_axis(axis);
  return size;
}

uint32_t TestPlan::extent(const std::string &name, int input, int dim) {
  uint32_t size = coordinate(0);
  Symbol &symbol = *manifest.mutable_symbols()->rbegin();
  symbol.set_name(name);
  symbol.mutable_from_input()->set_input(input);
  symbol.mutable_from_input()->set_dim(dim);
  symbol.mutable_from_input()->set_scale(1);
  return size;
}

uint32_t TestPlan::microbatch(int count) {
  uint32_t size = coordinate(0);
  manifest.mutable_symbols()->rbegin()->set_is_microbatch(true);
  manifest.set_microbatches(count);
  return size;
}

uint32_t TestPlan::bytesIn(uint32_t floatCount) {
  return combine(Size::MUL, floatCount, constant(sizeof(float)));
}

Buffer TestPlan::input(const std::string &name, ElementType type,
                       const std::vector<uint32_t> &shape) {
  describe(*manifest.add_inputs(), name, type, shape);
  return makeBuffer(Buffer::INPUT, manifest.inputs_size() - 1);
}

Buffer TestPlan::output(const std::string &name, ElementType type,
                        const std::vector<uint32_t> &shape) {
  describe(*manifest.add_outputs(), name, type, shape);
  return makeBuffer(Buffer::OUTPUT, manifest.outputs_size() - 1);
}

Buffer TestPlan::weight(const std::vector<std::span<const std::byte>> &parts) {
  Weight &weight = *manifest.add_weights();
  weight.set_name(joinText("w", manifest.weights_size() - 1));
  weight.set_is_parameter(true);
  for (std::span<const std::byte> part : parts)
    weight.add_blobs(take(writer.appendBlob(part)));
  return makeBuffer(Buffer::WEIGHT, manifest.weights_size() - 1);
}

Buffer TestPlan::allocate(uint32_t floatCount, const Buffers &restsOn) {
  auto &allocations = openRoutine ? *openRoutine->mutable_allocations()
                                  : *program().mutable_allocations();
  Allocation &allocation = *allocations.Add();
  allocation.set_size_bytes(bytesIn(floatCount));
  for (const Buffer &below : restsOn)
    allocation.add_rests_on(below.index());
  return makeBuffer(Buffer::ARENA, allocations.size() - 1);
}

Buffer TestPlan::keep(uint32_t floatCount) {
  openRoutine->add_kept()->set_size_bytes(bytesIn(floatCount));
  return makeBuffer(Buffer::KEPT, openRoutine->kept_size() - 1);
}

Buffer TestPlan::variable(Variable::Kind kind, uint32_t floatCount,
                          std::optional<uint32_t> start) {
  Variable &variable = *program().add_variables();
  variable.set_kind(kind);
  variable.set_type(F32);
  variable.add_shape(floatCount);
  if (start) {
    variable.set_tensor(manifest.training().tensors_size() - 1);
    variable.add_start(*start);
  }
  return makeBuffer(Buffer::VARIABLE, program().variables_size() - 1);
}

void TestPlan::stateTensor(const std::string &name,
                           const std::vector<float> &values) {
  StateTensor &tensor = *manifest.mutable_training()->add_tensors();
  tensor.add_names(name);
  tensor.set_type(F32);
  tensor.add_shape(std::ssize(values));
  tensor.set_weight(floats(values).index());
  tensor.set_trains(true);
}

Buffer TestPlan::slot(int index) {
  return makeBuffer(Buffer::ITERATION, index);
}

Step &TestPlan::addStep(const Buffers &reads, const Buffers &writes) {
  Step &step = *steps->Add();
  step.mutable_reads()->Assign(reads.begin(), reads.end());
  step.mutable_writes()->Assign(writes.begin(), writes.end());
  return step;
}

void TestPlan::launch(const std::string &name, uint32_t tasks,
                      const Buffers &reads, const Buffer &write) {
  Launch &launch = *addStep(reads, {write}).mutable_launch();
  launch.set_kernel(manifest.kernels_size());
  launch.add_fault_sites("model.py:7");
  Kernel &kernel = *manifest.add_kernels();
  kernel.set_name(name);
  kernel.set_tasks(tasks);
  kernel.set_threads(1);
  kernel.set_scratch_bytes(constant(sizeof(float)));
}

Collective &TestPlan::collective(Collective::Kind kind, int axis,
                                 uint32_t columns, const Buffer &read,
                                 const Buffer &write) {
  Collective &collective = *addStep({read}, {write}).mutable_collective();
  collective.set_kind(kind);
  collective.set_mesh_axis(axis);
  collective.set_type(F32);
  collective.set_rows(constant(1));
  collective.set_columns(columns);
  addStep({}, {}).mutable_wait();
  return collective;
}

void TestPlan::repeat(const std::vector<Buffers> &iterations,
                      const std::function<void()> &body) {
  Repeat &repeat = *addStep({}, {}).mutable_repeat();
  for (const Buffers &buffers : iterations)
    repeat.add_iterations()->mutable_buffers()->Assign(buffers.begin(),
                                                       buffers.end());
  auto *outer = std::exchange(steps, repeat.mutable_body());
  body();
  steps = outer;
}

static void describe(Transfer &transfer, uint32_t sizeBytes, int stage,
                     int channel) {
  transfer.set_size_bytes(sizeBytes);
  transfer.set_stage(stage);
  transfer.set_channel(channel);
}

void TestPlan::send(const Buffer &read, uint32_t floatCount, int stage,
                    int channel) {
  describe(*addStep({read}, {}).mutable_send(), bytesIn(floatCount), stage,
           channel);
}

void TestPlan::receive(const Buffer &write, uint32_t floatCount, int stage,
                       int channel) {
  describe(*addStep({}, {write}).mutable_receive(), bytesIn(floatCount), stage,
           channel);
}

int TestPlan::routine(const std::string &name,
                      const std::function<void()> &body,
                      const std::function<void()> &resumedBody) {
  openRoutine = program().add_routines();
  openRoutine->set_name(name);
  steps = openRoutine->mutable_steps();
  body();
  steps = openRoutine->mutable_resumed_steps();
  resumedBody();
  openRoutine = nullptr;
  steps = program().mutable_steps();
  return program().routines_size() - 1;
}

void TestPlan::call(int routine, int microbatch, int frame, bool resumes) {
  Call &call = *addStep({}, {}).mutable_call();
  call.set_routine(routine);
  call.set_microbatch(microbatch);
  call.set_frame(frame);
  call.set_resumes(resumes);
}

void TestPlan::hook(Hook::Kind kind) {
  addStep({}, {}).mutable_hook()->set_kind(kind);
}

void writeLookUpPlan(const std::string &path, int devices, Target target) {
  TestPlan plan(path, {devices}, target);
  uint32_t n = plan.extent("n", 0, 0);
  Buffer ids = plan.input("ids", I64, {n});
  Buffer x = plan.input("x", F32, {n});
  Buffer y = plan.output("y", F32, {n});

  Guard &guard = *plan.manifest.add_guards();
  guard.set_non_negative(
      plan.combine(Size::ADD, plan.constant(1000),
                   plan.combine(Size::MUL, n, plan.constant(-1))));
  guard.set_message("n <= 1000");
  guard.set_location("model.py:3");

  std::vector<std::array<float, 4>> tables(devices);
  std::vector<std::span<const std::byte>> parts;
  for (float factor = 1; auto &table : tables) {
    table = {factor, 2 * factor, 3 * factor, 4 * factor};
    parts.push_back(bytesOf(table));
    ++factor;
  }
  Buffer rows = plan.allocate(n);
  Buffer sum = plan.allocate(n, {rows});
  plan.launch("lookUp", n, {plan.weight(parts), ids}, rows);
  plan.collective(Collective::ALL_REDUCE, 0, n, rows, sum);
  plan.launch("add", n, {sum, x}, y);
  ASSERT_THAT(plan.finish(), IsOk());
}

Status writeTensors(const std::string &path,
                    const std::vector<Tensor> &tensors) {
  return writeSafetensors(take(OutputFile::create(path)), viewsOf(tensors));
}

std::vector<Tensor> lookUpInputs(const std::vector<int64_t> &ids) {
  return {{"x", std::vector<float>(ids.size(), 0.5F)},
          {"ids", I64, {std::ssize(ids)}, ids}};
}

} // namespace raddle::test
