// From generated CUDA kernels to PTX and machine code.

#include "passes/codegen/Backend.h"
#include "passes/codegen/CudaCode.h"
#include "passes/codegen/CudaToolkit.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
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

static llvm::Expected<std::string> buildPtx(ModuleOp code, const Target &target,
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

/// ptxas may spill a little so that more blocks fit on a multiprocessor, unless
/// it is told that one is enough. Returns whether any kernel was not told yet.
static bool grantAllRegisters(ModuleOp code, ArrayRef<Spill> spills) {
  StringRef minBlocks = NVVM::NVVMDialect::getMinctasmAttrName();
  bool isChanged = false;
  for (const Spill &spill : spills) {
    Operation *kernel = code.lookupSymbol(spill.kernel);
    if (kernel && !kernel->hasAttr(minBlocks)) {
      kernel->setAttr(minBlocks, Builder(kernel).getI32IntegerAttr(1));
      isChanged = true;
    }
  }
  return isChanged;
}

llvm::Expected<GpuCode> buildGpuCode(ModuleOp code, const Target &target) {
  llvm::Expected<CudaToolkit> toolkit = CudaToolkit::find();
  if (!toolkit)
    return toolkit.takeError();
  llvm::Expected<std::string> ptx = buildPtx(code, target, *toolkit);
  if (!ptx)
    return ptx.takeError();
  llvm::Expected<Cubin> cubin = toolkit->assemble(*ptx, target.cpu);
  if (!cubin)
    return cubin.takeError();
  if (grantAllRegisters(code, cubin->spills))
    return buildGpuCode(code, target);

  for (const Spill &spill : cubin->spills) {
    Operation *kernel = code.lookupSymbol(spill.kernel);
    emitWarning((kernel ? kernel : code)->getLoc())
        << "kernel '" << spill.kernel << "' spills " << spill.sizeBytes
        << " bytes of registers on " << target.cpu << ", and may be slow";
  }
  return GpuCode{std::move(*ptx), std::move(cubin->bytes)};
}

} // namespace raddle
