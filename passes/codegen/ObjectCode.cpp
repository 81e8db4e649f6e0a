// From generated kernels to a shared library.

#include "passes/codegen/ObjectCode.h"

#include "passes/codegen/Backend.h"
#include "passes/codegen/TemporaryFile.h"
#include "runtime/device/KernelAbi.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Support/ThreadPool.h"

LLD_HAS_DRIVER(elf)

namespace raddle {

static llvm::Expected<std::string> link(ArrayRef<std::string> objectCodes) {
  std::vector<codegen::TemporaryFile> objects(objectCodes.size());
  codegen::TemporaryFile library;
  if (llvm::Error error = library.create("so"))
    return error;
  std::vector<const char *> arguments = {"ld.lld",      "-shared",
                                         "--threads=1", "-z",
                                         "noexecstack", "--no-mmap-output-file",
                                         "-o",          library.path()};
  for (auto [object, bytes] : llvm::zip_equal(objects, objectCodes)) {
    if (llvm::Error error = object.create("o", bytes))
      return error;
    arguments.push_back(object.path());
  }

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result =
      lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    return llvm::createStringError(
        "cannot link the kernels in the temporary folder (set TMPDIR to use "
        "another): " +
        StringRef(messages).trim());
  return library.read();
}

static std::string compileObject(llvm::Module &module, const Target &target,
                                 codegen::Backend::Code code) {
  codegen::Backend backend(target);
  backend.adopt(module);
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    bool isWide = function.getName().ends_with(runtime::kWideSuffix);
    const Target &own = isWide ? *target.wide : target;
    if (isWide)
      function.addFnAttr("target-features",
                         "+" + llvm::join(own.features, ",+"));
    function.addFnAttr("tune-cpu", own.cpu);
    function.addFnAttr("prefer-vector-width", std::to_string(32 * own.lanes));
  }
  backend.optimize(module, code);
  return backend.emit(module);
}

llvm::Expected<std::string>
codegen::compileSharedLibrary(llvm::Module &module, const Target &target) {
  return link(compileObject(module, target, Backend::Code::General));
}

/// A context serves one thread, so each reads its kernel into its own.
static std::string compileKernel(StringRef bitcode, StringRef name,
                                 const Target &target) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, "kernels"}, context));
  for (llvm::Function &function : *module)
    if (function.getName() != name)
      function.deleteBody();
  llvm::cantFail(module->materializeAll());
  return compileObject(*module, target, codegen::Backend::Code::Scheduled);
}

llvm::Expected<std::string> buildSharedLibrary(ModuleOp code,
                                               const Target &target) {
  llvm::LLVMContext context;
  auto module = codegen::Backend(target).translate(code, context);
  if (!module)
    return module.takeError();
  // The largest go first, so that the threads end together.
  std::vector<std::pair<unsigned, StringRef>> kernels;
  for (llvm::Function &function : **module)
    if (!function.isDeclaration())
      kernels.emplace_back(function.getInstructionCount(), function.getName());
  if (kernels.empty())
    return codegen::compileSharedLibrary(**module, target);
  llvm::sort(kernels, std::greater());

  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(**module, stream);
  // One object for each kernel gives the same library with any number of cores.
  std::vector<std::string> objects(kernels.size());
  llvm::DefaultThreadPool pool;
  for (size_t i = 0; i < kernels.size(); ++i)
    pool.async([&, i] {
      objects[i] = compileKernel(bitcode, kernels[i].second, target);
    });
  pool.wait();
  return link(objects);
}

} // namespace raddle
