// From generated CUDA kernels to PTX.

#include "passes/codegen/Backend.h"
#include "passes/codegen/CudaCode.h"

#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"

namespace raddle {

static bool isExternal(const llvm::Function &function) {
  return function.isDeclaration() && !function.isIntrinsic();
}

/// Kernels call libm's functions, which libdevice has under a prefix.
static llvm::Error linkLibdevice(llvm::Module &module,
                                 const codegen::Backend &backend,
                                 const std::string &path) {
  for (llvm::Function &function : module)
    if (isExternal(function))
      function.setName("__nv_" + function.getName());

  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> libdevice =
      llvm::getLazyIRFileModule(path, problem, module.getContext());
  if (!libdevice)
    return llvm::createStringError("cannot read " + path + ": " +
                                   problem.getMessage());
  backend.adopt(*libdevice);
  auto hide = [](llvm::Module &linked, const llvm::StringSet<> &added) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue &value) {
      return !added.contains(value.getName());
    });
  };
  if (llvm::Linker::linkModules(module, std::move(libdevice),
                                llvm::Linker::LinkOnlyNeeded, hide))
    return llvm::createStringError("cannot link " + path);
  return llvm::Error::success();
}

llvm::Expected<std::string> buildPtx(ModuleOp code, const Target &target,
                                     const CudaToolkit &toolkit) {
  llvm::LLVMContext context;
  codegen::Backend backend(target);
  auto translated = backend.translate(code, context);
  if (!translated)
    return translated.takeError();
  llvm::Module &module = **translated;

  if (llvm::Error error = linkLibdevice(module, backend, toolkit.libdevice))
    return error;
  // This also answers libdevice's questions about the chip (`__nvvm_reflect`).
  backend.optimize(module);
  for (llvm::Function &function : module)
    if (isExternal(function) && !function.use_empty())
      return llvm::createStringError("the kernels call " + function.getName() +
                                     ", which " + toolkit.libdevice + " lacks");
  return backend.emit(module);
}

} // namespace raddle
