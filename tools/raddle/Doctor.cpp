// `raddle doctor`.

#include "tools/raddle/Commands.h"

#include "runtime/device/HostCpu.h"
#include "runtime/job/Process.h"

#ifdef RADDLE_HAS_CUDA
#include "runtime/device/cuda/Driver.h"
#endif

#include <iomanip>
#include <iostream>
#include <unistd.h>

namespace raddle::cli {

static std::ostream &heading(std::string_view name) {
  return std::cout << std::left << std::setw(11) << name;
}

#ifdef RADDLE_HAS_CUDA
constexpr const char *kDriver = "libcuda.so.1";

static Status describeGpus(const ops::FunctionFinder &find) {
  if (!find(kDriver, "cuInit").ok())
    return Error(Code::Unsupported, "the NVIDIA driver, ", kDriver,
                 ", cannot be loaded");
  runtime::Driver driver;
  RADDLE_TRY(driver.load(find));
  int count = 0;
  RADDLE_TRY(driver.cuDeviceGetCount(&count));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    std::array<char, 256> name = {};
    int major = 0, minor = 0;
    RADDLE_TRY(driver.cuDeviceGet(&device, ordinal));
    RADDLE_TRY(driver.cuDeviceGetName(name.data(), name.size() - 1, device));
    RADDLE_TRY(driver.cuDeviceGetAttribute(
        &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    RADDLE_TRY(driver.cuDeviceGetAttribute(
        &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    heading(joinText("GPU ", ordinal))
        << name.data() << " (--target cuda:sm_" << major << minor << ")\n";
  }
  return {};
}

static void describeCuda() {
  ops::FunctionFinder find = runtime::createFunctionFinder();
  if (Status status = describeGpus(find); !status.ok())
    heading("GPUs") << "none: " << status.error().message() << '\n';
  for (auto [name, file, function] :
       {std::tuple("cuBLASLt", "libcublasLt.so.13", "cublasLtMatmul"),
        {"cuDNN", "libcudnn.so.9", "cudnnCreate"},
        {"NCCL", "libnccl.so.2", "ncclAllReduce"}})
    heading(name) << file
                  << (find(file, function).ok()
                          ? " loads\n"
                          : " cannot be loaded; only GPU plans use it\n");
}
#else
static void describeCuda() {
  heading("GPUs") << "none: this Raddle was built without CUDA\n";
}
#endif

/// Becomes the calibrator, which holds the cost model.
static Status calibrate(const DoctorOptions &options) {
  Result<std::string> program = runtime::findSiblingProgram("raddle-calibrate");
  if (!program.ok())
    return program.error().within("calibration needs the compiler");
  int cores = runtime::usableCoreCount();
  int devices = options.devices.value_or(
      std::max(cores / options.threads.value_or(1), 1));
  int threads = options.threads.value_or(std::max(cores / devices, 1));
  if (devices * threads > cores)
    std::cerr << "raddle: warning: " << devices * threads << " threads share "
              << cores << " core(s), so the rates will be low and unsteady\n";
  execl(program->c_str(), program->c_str(), joinText(devices).c_str(),
        joinText(threads).c_str(), options.cpu.c_str(),
        joinText(options.seconds).c_str(), options.output.c_str(), nullptr);
  return Error::fromErrno("cannot start ", *program);
}

Status doctor(const DoctorOptions &options) {
  if (options.calibrates)
    return calibrate(options);
  heading("raddle") << RADDLE_VERSION "\n";
  heading("CPU") << runtime::processorName() << '\n';
  heading("cores") << runtime::usableCoreCount() << " usable\n";
  heading("memory") << format::printBytes(runtime::usableMemoryBytes())
                    << " usable\n";
  for (auto [role, name] : {std::pair("compiler", "raddle-translate"),
                            {"worker", "raddle-worker"}}) {
    Result<std::string> path = runtime::findSiblingProgram(name);
    heading(role) << (path.ok() ? *path : path.error().message()) << '\n';
  }
  describeCuda();
  return {};
}

} // namespace raddle::cli
