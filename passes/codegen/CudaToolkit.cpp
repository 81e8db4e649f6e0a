// Finds the CUDA toolkit, and runs its assembler.

#include "passes/codegen/CudaToolkit.h"

#include "passes/codegen/TemporaryFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

namespace raddle {

using llvm::StringRef;
namespace fs = llvm::sys::fs;

/// The toolkit's folder, and how it was chosen.
static std::pair<std::string, std::string> chooseFolder() {
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *folder = std::getenv(variable); folder && *folder)
      return {folder, std::string("named by ") + variable};
  llvm::SmallString<128> ptxas;
  if (auto found = llvm::sys::findProgramByName("ptxas");
      found && !fs::real_path(*found, ptxas)) {
    using llvm::sys::path::parent_path;
    return {parent_path(parent_path(ptxas)).str(), "from the ptxas on PATH"};
  }
  return {"/usr/local/cuda", "the default"};
}

llvm::Expected<CudaToolkit> CudaToolkit::find() {
  auto [folder, origin] = chooseFolder();
  auto missing = [&](const llvm::Twine &cause) {
    return llvm::createStringError(
        cause + " (" + origin +
        "); install CUDA 13 and set CUDA_HOME to its folder, or use --target "
        "cpu");
  };
  if (!fs::is_directory(folder))
    return missing("there is no CUDA toolkit in " + folder);
  CudaToolkit toolkit{.ptxas = folder + "/bin/ptxas",
                      .libdevice = folder + "/nvvm/libdevice/libdevice.10.bc"};
  if (!fs::can_execute(toolkit.ptxas))
    return missing("bin/ptxas is missing from the CUDA toolkit in " + folder);
  if (!fs::is_regular_file(toolkit.libdevice))
    return missing("nvvm/libdevice/libdevice.10.bc is missing from the CUDA "
                   "toolkit in " +
                   folder);
  return toolkit;
}

/// `ptxas --verbose` reports each function in two lines:
///
///   ptxas info    : Function properties for softmax_3
///       8 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads
static std::vector<Spill> findSpills(StringRef report) {
  std::vector<Spill> spills;
  StringRef function;
  for (StringRef line : llvm::split(report, '\n')) {
    if (StringRef name = line.split("Function properties for ").second;
        !name.empty())
      function = name;
    StringRef rest = line.split("bytes stack frame, ").second;
    if (int64_t sizeBytes = 0;
        !rest.consumeInteger(10, sizeBytes) && sizeBytes > 0)
      spills.push_back({function.str(), sizeBytes});
  }
  return spills;
}

llvm::Expected<Cubin> CudaToolkit::assemble(StringRef ptx,
                                            StringRef chip) const {
  codegen::TemporaryFile source, cubin, log;
  if (llvm::Error error = source.create("ptx", ptx))
    return error;
  if (llvm::Error error = cubin.create("cubin"))
    return error;
  if (llvm::Error error = log.create("log"))
    return error;

  std::string failure;
  int status = llvm::sys::ExecuteAndWait(
      ptxas,
      {ptxas, "--gpu-name", chip, "--verbose", "--output-file", cubin.path(),
       source.path()},
      /*Env=*/std::nullopt,
      /*Redirects=*/{StringRef(), StringRef(log.path()), StringRef(log.path())},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &failure);
  llvm::Expected<std::string> report = log.read();
  if (!report)
    return report.takeError();
  if (status != 0)
    return llvm::createStringError(
        ptxas + " cannot assemble the kernels for " + chip +
        " (Raddle needs CUDA 13): " + StringRef(*report + failure).trim());
  llvm::Expected<std::string> bytes = cubin.read();
  if (!bytes)
    return bytes.takeError();
  return Cubin{std::move(*bytes), findSpills(*report)};
}

} // namespace raddle
