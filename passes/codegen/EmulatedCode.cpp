// Rebuilds CUDA kernels for this machine. What only a GPU can do becomes a call
// to the emulator, and so does a check before each access to memory.

#include "passes/codegen/Backend.h"
#include "passes/codegen/CudaCode.h"
#include "runtime/device/EmulatedKernelAbi.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Operator.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/NVPTXAddrSpace.h"

namespace raddle {

using emulator::AccessKind;
using emulator::Hooks;

/// The buffer or array that `pointer` was computed from, as far as is plain.
static llvm::Value *originOf(llvm::Value *pointer) {
  while (isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator>(pointer))
    pointer = cast<llvm::User>(pointer)->getOperand(0);
  return pointer;
}

static llvm::GlobalVariable *
defineGlobal(llvm::Module &module, llvm::Constant *value, const Twine &name) {
  auto *global = cast<llvm::GlobalVariable>(
      module.getOrInsertGlobal(name.str(), value->getType()));
  global->setInitializer(value);
  global->setVisibility(llvm::GlobalValue::ProtectedVisibility);
  return global;
}

namespace {
/// Shared arrays stay globals, since the emulator runs one block at a time.
class KernelRewriter {
public:
  KernelRewriter(llvm::Function &kernel, llvm::GlobalVariable *hooks)
      : kernel(kernel), module(*kernel.getParent()), hooks(hooks),
        b(kernel.getContext()) {}

  llvm::Error run() {
    for (llvm::Argument &parameter : kernel.args()) {
      if (sizeOf(parameter.getType()) != sizeof(uint64_t))
        return refuse("a parameter that is not 64 bits wide");
      regions.insert(&parameter);
    }
    auto body =
        llvm::to_vector(llvm::make_pointer_range(llvm::instructions(kernel)));
    for (llvm::Instruction *instruction : body)
      for (llvm::Value *operand : instruction->operands())
        if (auto *global = dyn_cast<llvm::GlobalVariable>(operand);
            global &&
            global->getAddressSpace() == llvm::NVPTXAS::ADDRESS_SPACE_SHARED)
          regions.insert(global);
    for (llvm::Instruction *instruction : body) {
      b.SetInsertPoint(instruction);
      if (auto *call = dyn_cast<llvm::CallInst>(instruction)) {
        if (llvm::Error error = rewriteCall(*call))
          return error;
      } else {
        checkPlainAccess(*instruction);
      }
    }
    describe();
    return llvm::Error::success();
  }

private:
  llvm::Error refuse(const Twine &what) {
    return llvm::createStringError("kernel '" + kernel.getName() + "' uses " +
                                   what + ", which the emulator lacks");
  }

  uint64_t sizeOf(llvm::Type *type) {
    return module.getDataLayout().getTypeStoreSize(type);
  }

  llvm::Value *callHook(size_t offsetBytes, llvm::Type *result,
                        ArrayRef<llvm::Value *> arguments) {
    auto types = llvm::map_to_vector(
        arguments, [](llvm::Value *argument) { return argument->getType(); });
    llvm::Value *hook = b.CreateLoad(
        b.getPtrTy(), b.CreatePtrAdd(hooks, b.getInt64(offsetBytes)));
    return b.CreateCall(llvm::FunctionType::get(result, types, false), hook,
                        arguments);
  }

  /// `mask` is null for a single element.
  void check(AccessKind kind, llvm::Value *pointer, llvm::Type *element,
             uint64_t alignment, llvm::Value *mask = nullptr) {
    llvm::Value *origin = originOf(pointer);
    int32_t region = emulator::kUnknownRegion;
    if (regions.contains(origin))
      region =
          static_cast<int32_t>(llvm::find(regions, origin) - regions.begin());
    else if (isa<llvm::AllocaInst, llvm::GlobalVariable>(origin))
      return;
    auto checkAt = [&](llvm::Value *address, llvm::Value *lanes) {
      callHook(offsetof(Hooks, access), b.getVoidTy(),
               {b.CreateAddrSpaceCast(address, b.getPtrTy()),
                b.getInt32(region), b.getInt32(sizeOf(element)),
                b.CreateZExt(lanes, b.getInt64Ty()), b.getInt32(alignment),
                b.getInt32(llvm::to_underlying(kind))});
    };
    if (!mask)
      return checkAt(pointer, b.getTrue());
    unsigned laneCount =
        cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
    if (!pointer->getType()->isVectorTy())
      return checkAt(pointer, b.CreateBitCast(mask, b.getIntNTy(laneCount)));
    for (unsigned lane = 0; lane < laneCount; ++lane) {
      llvm::Value *address = b.CreateExtractElement(pointer, lane);
      checkAt(address, b.CreateExtractElement(mask, lane));
    }
  }

  void checkPlainAccess(llvm::Instruction &instruction) {
    auto checkAs = [&](AccessKind kind, auto *access, llvm::Value *value) {
      check(kind, access->getPointerOperand(), value->getType(),
            access->getAlign().value());
    };
    if (auto *load = dyn_cast<llvm::LoadInst>(&instruction))
      checkAs(AccessKind::Load, load, load);
    else if (auto *store = dyn_cast<llvm::StoreInst>(&instruction))
      checkAs(AccessKind::Store, store, store->getValueOperand());
    else if (auto *swap = dyn_cast<llvm::AtomicCmpXchgInst>(&instruction))
      checkAs(AccessKind::Atomic, swap, swap->getNewValOperand());
    else if (auto *update = dyn_cast<llvm::AtomicRMWInst>(&instruction))
      checkAs(AccessKind::Atomic, update, update->getValOperand());
  }

  /// The pointer, the alignment and the mask are the operands from `first` on.
  void checkMaskedAccess(AccessKind kind, llvm::CallInst &call,
                         llvm::Value *value, unsigned first) {
    auto *alignment = cast<llvm::ConstantInt>(call.getArgOperand(first + 1));
    check(kind, call.getArgOperand(first), value->getType()->getScalarType(),
          alignment->getZExtValue(), call.getArgOperand(first + 2));
  }

  /// `dp4a` of a word of unsigned bytes, one of signed bytes, and a sum.
  llvm::Value *addByteProducts(ArrayRef<llvm::Value *> arguments) {
    auto *bytes = llvm::FixedVectorType::get(b.getInt8Ty(), 4);
    auto *words = llvm::FixedVectorType::get(b.getInt32Ty(), 4);
    llvm::Value *lhs =
        b.CreateZExt(b.CreateBitCast(arguments[0], bytes), words);
    llvm::Value *rhs =
        b.CreateSExt(b.CreateBitCast(arguments[1], bytes), words);
    return b.CreateAdd(arguments[2], b.CreateAddReduce(b.CreateMul(lhs, rhs)));
  }

  llvm::Error rewriteCall(llvm::CallInst &call) {
    llvm::Function *callee = call.getCalledFunction();
    if (!callee)
      return refuse("inline PTX");
    SmallVector<llvm::Value *> arguments(call.args());
    llvm::Type *word = b.getInt32Ty(), *nothing = b.getVoidTy();
    auto replaceBy = [&](size_t hook, llvm::Type *result) {
      call.replaceAllUsesWith(
          b.CreateBitCast(callHook(hook, result, arguments), call.getType()));
      call.eraseFromParent();
      return llvm::Error::success();
    };
    if (callee->getName() == kBoundFunction)
      return replaceBy(offsetof(Hooks, bound), nothing);
    switch (callee->getIntrinsicID()) {
    case llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x:
      return replaceBy(offsetof(Hooks, threadIndex), word);
    case llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x:
      return replaceBy(offsetof(Hooks, blockIndex), word);
    case llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all:
      arguments = {b.getInt32(barrierCount++)};
      return replaceBy(offsetof(Hooks, barrier), nothing);
    case llvm::Intrinsic::nvvm_shfl_sync_bfly_f32:
    case llvm::Intrinsic::nvvm_shfl_sync_bfly_i32:
      arguments[1] = b.CreateBitCast(arguments[1], word);
      return replaceBy(offsetof(Hooks, shuffle), word);
    case llvm::Intrinsic::nvvm_idp4a_u_s:
      call.replaceAllUsesWith(addByteProducts(arguments));
      call.eraseFromParent();
      break;
    case llvm::Intrinsic::masked_load:
    case llvm::Intrinsic::masked_gather:
      checkMaskedAccess(AccessKind::Load, call, &call, 0);
      break;
    case llvm::Intrinsic::masked_store:
    case llvm::Intrinsic::masked_scatter:
      checkMaskedAccess(AccessKind::Store, call, arguments[0], 1);
      break;
    default:
      if (callee->isTargetIntrinsic() || isa<llvm::MemIntrinsic>(call))
        return refuse(callee->getName());
    }
    return llvm::Error::success();
  }

  /// Makes the kernel an ordinary function, and calls it from `run`.
  llvm::Function *defineRun() {
    kernel.setCallingConv(llvm::CallingConv::C);
    kernel.setLinkage(llvm::GlobalValue::InternalLinkage);
    // Other threads use the same memory while this one waits.
    kernel.setAttributes({});
    llvm::Function *run = llvm::Function::Create(
        llvm::FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
        llvm::GlobalValue::InternalLinkage, kernel.getName() + ".run", module);
    b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", run));
    SmallVector<llvm::Value *> arguments;
    for (llvm::Argument &parameter : kernel.args())
      arguments.push_back(
          b.CreateLoad(parameter.getType(),
                       b.CreateConstGEP1_32(b.getInt64Ty(), run->getArg(0),
                                            parameter.getArgNo())));
    b.CreateCall(&kernel, arguments);
    b.CreateRetVoid();
    return run;
  }

  /// Defines the kernel's `EmulatedKernel`.
  void describe() {
    uint64_t threads = 0;
    StringRef required =
        kernel.getFnAttribute("nvvm.reqntid").getValueAsString();
    required.consumeInteger(10, threads);

    SmallVector<llvm::Constant *> arrays;
    for (llvm::Value *region : llvm::drop_begin(regions, kernel.arg_size())) {
      auto *array = cast<llvm::GlobalVariable>(region);
      arrays.push_back(llvm::ConstantStruct::getAnon(
          {llvm::ConstantExpr::getAddrSpaceCast(array, b.getPtrTy()),
           b.getInt64(sizeOf(array->getValueType()))}));
    }
    llvm::Constant *table = defineGlobal(
        module, llvm::ConstantStruct::getAnon(b.getContext(), arrays),
        kernel.getName() + ".shared");
    defineGlobal(module,
                 llvm::ConstantStruct::getAnon(
                     {defineRun(), b.getInt64(kernel.arg_size()),
                      b.getInt64(threads), table, b.getInt64(arrays.size())}),
                 emulator::kKernelPrefix + kernel.getName());
  }

  llvm::Function &kernel;
  llvm::Module &module;
  llvm::GlobalVariable *hooks;
  llvm::IRBuilder<> b;
  llvm::SetVector<llvm::Value *> regions;
  uint32_t barrierCount = 0;
};
} // namespace

llvm::Expected<std::string>
buildEmulatedLibrary(ModuleOp code, const Target &target, const Target &host) {
  llvm::LLVMContext context;
  auto translated = codegen::Backend(target).translate(code, context);
  if (!translated)
    return translated.takeError();
  llvm::Module &module = **translated;

  // So that each kernel names the shared arrays that it uses.
  llvm::convertUsersOfConstantsToInstructions(
      llvm::to_vector_of<llvm::Constant *>(
          llvm::make_pointer_range(module.globals())),
      /*RestrictToFunc=*/nullptr);
  llvm::GlobalVariable *hooks = defineGlobal(
      module,
      llvm::Constant::getNullValue(llvm::ArrayType::get(
          llvm::PointerType::get(context, 0), sizeof(Hooks) / sizeof(void *))),
      emulator::kHooksName);
  for (llvm::Function *function :
       llvm::to_vector(llvm::make_pointer_range(module)))
    if (function->getCallingConv() == llvm::CallingConv::PTX_Kernel)
      if (llvm::Error error = KernelRewriter(*function, hooks).run())
        return error;
  return codegen::compileSharedLibrary(module, host);
}

} // namespace raddle
