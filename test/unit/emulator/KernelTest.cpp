// The emulator runs sound kernels, and catches the faults put into them.

#include "passes/Registration.h"
#include "passes/codegen/CudaCode.h"
#include "passes/codegen/Passes.h"
#include "test/unit/emulator/EmulatedGpu.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Parser/Parser.h"

namespace raddle {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Each;
using testing::HasSubstr;

constexpr size_t kColumns = 16384;

constexpr StringRef kCentre = R"(
  !row = !graph.tensor<[1, 16384], f32>
  !one = !graph.tensor<[1, 1], f32>
  plan.kernel @tested {
  ^bb0(%x: !row):
    %sum = graph.reduce sum %x [1] : (!row) -> !one
    %sums = graph.broadcast %sum : (!one) -> !row
    %out = graph.binary sub %x, %sums : (!row, !row) -> !row
    plan.yield %out : !row
  })";

struct KernelTest : testing::Test, EmulatedGpu {
  KernelTest() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
  }

  /// Makes `code` what the compiler generates for `kernel`.
  void generate(StringRef kernel) {
    program = parseSourceString<ModuleOp>(kernel, &context);
    ASSERT_TRUE(program);
    PassManager passes(&context);
    buildCodegenPipeline(passes, "cuda-emulated");
    ASSERT_TRUE(succeeded(passes.run(*program)));
    code = program->lookupSymbol<ModuleOp>(kCodeModuleName);
  }

  /// Makes `code` a kernel of 64 threads that does `body`.
  void write(const std::string &body) {
    program = parseSourceString<ModuleOp>(R"(
      llvm.mlir.global internal @shared() {addr_space = 3 : i32} : !llvm.array<64 x f32>
      llvm.func @tested(%in: !llvm.ptr, %out: !llvm.ptr)
          attributes {nvvm.kernel, nvvm.reqntid = array<i32: 64, 1, 1>} {
        %shared = llvm.mlir.addressof @shared : !llvm.ptr<3>
        %thread = nvvm.read.ptx.sreg.tid.x : i32
        %one = llvm.mlir.constant(1 : i32) : i32
        %isFirst = llvm.icmp "ult" %thread, %one : i32
        )" + body + "\nllvm.return }",
                                          &context);
    ASSERT_TRUE(program);
    code = *program;
  }

  /// Runs one block, and describes the outcome.
  std::string run(std::optional<unsigned> threads = {}) {
    auto required =
        code.lookupSymbol("tested")->getAttrOfType<DenseI32ArrayAttr>(
            NVVM::NVVMDialect::getReqntidAttrName());
    llvm::Expected<std::string> library = buildEmulatedLibrary(
        code, llvm::cantFail(Target::named("cuda-emulated")),
        llvm::cantFail(Target::forCpu("native")));
    if (!library)
      return llvm::toString(library.takeError());
    uint64_t sizeBytes = library->size();
    library->insert(0, reinterpret_cast<char *>(&sizeBytes), sizeof sizeBytes);

    CUmodule module = nullptr;
    CUfunction function = nullptr;
    EXPECT_CU(cuModuleLoadData(&module, library->data()));
    EXPECT_CU(cuModuleGetFunction(&function, module, "tested"));
    CUdeviceptr noFault = 0;
    void *parameters[] = {&input, &output, &noFault};
    CUresult launched =
        cuLaunchKernel(function, 1, 1, 1, threads.value_or(required[0]), 1, 1,
                       0, stream, parameters, nullptr);
    return describe(launched ? launched : cuStreamSynchronize(stream));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> program;
  ModuleOp code;
  CUdeviceptr input = upload(std::vector<float>(kColumns, 1));
  /// Has room to spare, as a tensor in an arena does.
  CUdeviceptr output = allocate(2 * kColumns);
};

TEST_F(KernelTest, RunsShufflesBarriersAndSharedMemory) {
  generate(kCentre);
  EXPECT_EQ(run(), "CUDA_SUCCESS");
  EXPECT_THAT(download(output, kColumns), Each(1.0F - kColumns));
}

TEST_F(KernelTest, CatchesAMissingBarrier) {
  generate(kCentre);
  code.walk([](NVVM::Barrier0Op barrier) {
    barrier.erase();
    return WalkResult::interrupt();
  });
  EXPECT_THAT(run(), AllOf(HasSubstr("kernel 'tested': block 0, thread "),
                           ContainsRegex("shared array 0 .* no barrier")));
}

TEST_F(KernelTest, CatchesAStorePastItsTensor) {
  generate(kCentre);
  code.walk([](LLVM::StoreOp store) {
    if (!isa<VectorType>(store.getValue().getType()))
      return;
    ImplicitLocOpBuilder b(store.getLoc(), store);
    store.getAddrMutable().set(LLVM::GEPOp::create(
        b, store.getAddr().getType(), store.getValue().getType(),
        store.getAddr(), ArrayRef<LLVM::GEPArg>{1}));
  });
  EXPECT_THAT(run(), ContainsRegex("a store of 16 bytes at offset 65536 of "
                                   "buffer 1 .* is out of bounds"));
}

TEST_F(KernelTest, CatchesAMisalignedLoad) {
  write(R"(
    %p = llvm.getelementptr %in[1] : (!llvm.ptr) -> !llvm.ptr, f32
    %x = llvm.load %p {alignment = 16} : !llvm.ptr -> vector<4xf32>)");
  EXPECT_THAT(run(), HasSubstr("is not aligned to 16 bytes"));
}

TEST_F(KernelTest, ChecksOnlyTheLanesOfAMaskThatAreOn) {
  auto loadAtTheEnd = [&](const std::string &mask) {
    write("%mask = llvm.mlir.constant(dense<" + mask +
          R"(> : vector<2xi1>) : vector<2xi1>
      %p = llvm.getelementptr %in[16383] : (!llvm.ptr) -> !llvm.ptr, f32
      %x = llvm.intr.masked.load %p, %mask {alignment = 4 : i32}
          : (!llvm.ptr, vector<2xi1>) -> vector<2xf32>)");
    return run();
  };
  EXPECT_EQ(loadAtTheEnd("[true, false]"), "CUDA_SUCCESS");
  EXPECT_THAT(loadAtTheEnd("[false, true]"), HasSubstr("is out of bounds"));
}

TEST_F(KernelTest, SharedMemoryStartsAsPoison) {
  write(R"(
    %x = llvm.load %shared : !llvm.ptr<3> -> f32
    llvm.store %x, %in : f32, !llvm.ptr)");
  EXPECT_EQ(run(), "CUDA_SUCCESS");
  EXPECT_THAT(download(input, 1), Each(testing::IsNan()));
}

TEST_F(KernelTest, CatchesABarrierThatSomeThreadsMiss) {
  write(R"(
    llvm.cond_br %isFirst, ^end, ^wait
  ^wait:
    nvvm.barrier0
    llvm.br ^end
  ^end:)");
  EXPECT_THAT(run(), HasSubstr("thread 0: never reaches the barrier"));
}

TEST_F(KernelTest, CatchesAShuffleThatSomeLanesMiss) {
  write(R"(
    llvm.cond_br %isFirst, ^end, ^shuffle
  ^shuffle:
    %all = llvm.mlir.constant(-1 : i32) : i32
    %last = llvm.mlir.constant(31 : i32) : i32
    %x = nvvm.shfl.sync bfly %all, %thread, %one, %last : i32 -> i32
    llvm.br ^end
  ^end:)");
  EXPECT_THAT(run(), HasSubstr("a shuffle needs lane 0"));
}

TEST_F(KernelTest, ThreadsChangeTheirOrderBetweenLaunches) {
  write(R"(
    %x = llvm.uitofp %thread : i32 to f32
    llvm.store %x, %out : f32, !llvm.ptr)");
  std::vector<float> winners;
  for (int launch = 0; launch < 2; ++launch) {
    EXPECT_EQ(run(), "CUDA_SUCCESS");
    winners.push_back(download(output, 1).front());
  }
  EXPECT_THAT(winners, testing::UnorderedElementsAre(0, 63));
}

TEST_F(KernelTest, RefusesAnotherBlockSize) {
  write("");
  EXPECT_THAT(run(32), HasSubstr("cannot run as 1 blocks of 32 threads"));
}

TEST_F(KernelTest, RefusesAnInstructionThatItLacks) {
  write("%clock = nvvm.read.ptx.sreg.clock : i32");
  EXPECT_THAT(run(), HasSubstr("sreg.clock, which the emulator lacks"));
}

} // namespace
} // namespace raddle
