// From generated kernels to a shared library.

#include "passes/codegen/ObjectCode.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Target/TargetMachine.h"

LLD_HAS_DRIVER(elf)

namespace raddle {

/// The baseline processor with the target's extensions, so that the code needs
/// nothing that the runtime does not check.
static std::unique_ptr<llvm::TargetMachine>
createMachine(const Target &target) {
  llvm::Triple triple(target.triple);
  std::string error;
  auto features = llvm::map_range(
      target.features, [](StringRef name) { return "+" + name.str(); });
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, triple.isX86() ? "x86-64" : "generic",
                                llvm::join(features, ","), {},
                                llvm::Reloc::PIC_));
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The schedules have vectorised and unrolled all that should be.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopInterleaving = tuning.LoopVectorization = false;
  tuning.LoopUnrolling = tuning.SLPVectorization = false;
  llvm::PassBuilder builder(&machine, tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

static llvm::Expected<std::string> link(StringRef object) {
  SmallString<128> objectPath, libraryPath;
  if (std::error_code error =
          llvm::sys::fs::createTemporaryFile("raddle", "o", objectPath))
    return llvm::errorCodeToError(error);
  llvm::FileRemover removeObject(objectPath);
  libraryPath = objectPath;
  libraryPath += ".so";
  llvm::FileRemover removeLibrary(libraryPath);
  if (llvm::Error error =
          llvm::writeToOutput(objectPath, [&](raw_ostream &stream) {
            stream << object;
            return llvm::Error::success();
          }))
    return error;

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--threads=1", "-z", "noexecstack",
       "--no-mmap-output-file", objectPath.c_str(), "-o", libraryPath.c_str()},
      stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    return llvm::createStringError(StringRef(messages).trim());
  auto library = llvm::MemoryBuffer::getFile(libraryPath);
  if (!library)
    return llvm::errorCodeToError(library.getError());
  return (*library)->getBuffer().str();
}

FailureOr<std::string> buildSharedLibrary(ModuleOp code, const Target &target) {
  registerBuiltinDialectTranslation(*code.getContext());
  registerLLVMDialectTranslation(*code.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(code, context, "kernels");
  if (!module)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    function.addFnAttr("tune-cpu", target.cpu);
    function.addFnAttr("prefer-vector-width",
                       std::to_string(32 * target.lanes));
  }
  optimize(*module, *machine);

  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager backend;
  machine->addPassesToEmitFile(backend, stream, nullptr,
                               llvm::CodeGenFileType::ObjectFile);
  backend.run(*module);
  llvm::Expected<std::string> library = link(object);
  if (!library)
    return emitError(UnknownLoc::get(code.getContext()))
           << "cannot link the kernels in the temporary folder (set TMPDIR to "
              "use another): "
           << llvm::toString(library.takeError());
  return std::move(*library);
}

} // namespace raddle
