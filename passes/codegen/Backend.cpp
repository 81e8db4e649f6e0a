// The steps through LLVM that the code of every target takes.

#include "passes/codegen/Backend.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"

namespace raddle::codegen {

/// It takes a quarter of the time of O2.
constexpr StringLiteral kScheduledPipeline =
    "early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm,loop-rotate,licm),simplifycfg,gvn,"
    "instcombine<no-verify-fixpoint>,loop-mssa(licm),adce,simplifycfg";

Backend::Backend(const Target &target) {
  llvm::Triple triple(target.triple);
  // The baseline processor with the target's extensions, so that the code needs
  // nothing that the runtime does not check.
  StringRef baseline = triple.isX86() ? "x86-64" : "generic";
  auto features = llvm::map_range(
      target.features, [](StringRef name) { return "+" + name.str(); });
  std::string error;
  machine.reset(llvm::TargetRegistry::lookupTarget(triple, error)
                    ->createTargetMachine(
                        triple, target.isCuda ? target.cpu : baseline,
                        llvm::join(features, ","), {}, llvm::Reloc::PIC_));
}

llvm::Expected<std::unique_ptr<llvm::Module>>
Backend::translate(ModuleOp code, llvm::LLVMContext &context) const {
  MLIRContext &mlir = *code.getContext();
  registerBuiltinDialectTranslation(mlir);
  registerLLVMDialectTranslation(mlir);
  registerNVVMDialectTranslation(mlir);
  // An access that states no alignment takes its type's from here.
  code->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(&mlir,
                      machine->createDataLayout().getStringRepresentation()));
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(code, context, "kernels");
  if (!module)
    return llvm::createStringError("the kernels are not valid LLVM IR");
  adopt(*module);
  return module;
}

void Backend::adopt(llvm::Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
}

/// Strength reduction would look through these, which takes half of the code
/// generator's time, and may compute them again inside an inner loop.
static void hideBoundsAndQuotients(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    if (!instruction.getType()->isIntegerTy() ||
        !(instruction.isIntDivRem() || isa<llvm::MinMaxIntrinsic>(instruction)))
      continue;
    auto *hidden = new llvm::FreezeInst(&instruction, "",
                                        std::next(instruction.getIterator()));
    instruction.replaceUsesWithIf(
        hidden, [&](llvm::Use &use) { return use.getUser() != hidden; });
  }
}

void Backend::optimize(llvm::Module &module, Code code) const {
  // A GPU thread needs several loads in flight.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopInterleaving = tuning.LoopVectorization = false;
  tuning.SLPVectorization = false;
  tuning.LoopUnrolling = machine->getTargetTriple().isNVPTX();
  llvm::PassBuilder builder(machine.get(), tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager passes;
  if (code == Code::Scheduled)
    llvm::cantFail(builder.parsePassPipeline(passes, kScheduledPipeline));
  else
    passes = builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2);
  passes.run(module, modules);
  if (code == Code::Scheduled)
    llvm::for_each(module, hideBoundsAndQuotients);
}

std::string Backend::emit(llvm::Module &module) const {
  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  {
    // Assembly is flushed when the passes are destroyed.
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, stream, nullptr,
                                 machine->getTargetTriple().isNVPTX()
                                     ? llvm::CodeGenFileType::AssemblyFile
                                     : llvm::CodeGenFileType::ObjectFile);
    passes.run(module);
  }
  return std::string(bytes);
}

} // namespace raddle::codegen
