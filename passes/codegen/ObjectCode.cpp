// From generated kernels to a shared library.

#include "passes/codegen/ObjectCode.h"

#include "passes/codegen/Backend.h"
#include "passes/codegen/TemporaryFile.h"
#include "runtime/device/KernelAbi.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/StringExtras.h"

LLD_HAS_DRIVER(elf)

namespace raddle {

static llvm::Expected<std::string> link(StringRef objectCode) {
  codegen::TemporaryFile object, library;
  if (llvm::Error error = object.create("o", objectCode))
    return error;
  if (llvm::Error error = library.create("so"))
    return error;

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--threads=1", "-z", "noexecstack",
       "--no-mmap-output-file", object.path(), "-o", library.path()},
      stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    return llvm::createStringError(
        "cannot link the kernels in the temporary folder (set TMPDIR to use "
        "another): " +
        StringRef(messages).trim());
  return library.read();
}

llvm::Expected<std::string>
codegen::compileSharedLibrary(llvm::Module &module, const Target &target) {
  Backend backend(target);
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
  backend.optimize(module);
  return link(backend.emit(module));
}

llvm::Expected<std::string> buildSharedLibrary(ModuleOp code,
                                               const Target &target) {
  llvm::LLVMContext context;
  auto module = codegen::Backend(target).translate(code, context);
  if (!module)
    return module.takeError();
  return codegen::compileSharedLibrary(**module, target);
}

} // namespace raddle
