// Describes a processor from LLVM's tables.

#include "passes/codegen/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

namespace raddle {

namespace {
struct Architecture {
  llvm::StringRef triple;
  llvm::StringRef portableCpu;
  /// Code uses no extension but these, so that the runtime can check them all.
  std::vector<llvm::StringRef> usefulFeatures;
};
} // namespace

static const Architecture kArchitectures[] = {
    {"x86_64-unknown-linux-gnu",
     "x86-64-v3",
     {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma", "f16c", "bmi",
      "bmi2", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512vnni",
      "avxvnni"}},
    {"aarch64-unknown-linux-gnu", "generic", {"neon", "dotprod"}},
};

static void describeRegisters(Target &target) {
  auto has = [&](llvm::StringRef feature) {
    return llvm::is_contained(target.features, feature);
  };
  auto describe = [&](int64_t lanes, int64_t tileRows, int64_t tileColumns) {
    target.lanes = lanes;
    target.tileRows = tileRows;
    target.tileColumns = target.panelColumns = tileColumns;
  };
  // A tile, a row of its panel and a broadcast fill the 16 or 32 registers.
  if (has("avx512f"))
    describe(16, 6, 64);
  else if (has("avx"))
    describe(8, 6, 16);
  else if (has("neon"))
    describe(4, 8, 12);
}

static void initializeBackends() {
  [[maybe_unused]] static const bool isInitialized = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    return true;
  }();
}

llvm::Expected<Target> Target::forCpu(llvm::StringRef name) {
  initializeBackends();

  llvm::Triple host(llvm::sys::getProcessTriple());
  bool isNative = name == "native";
  for (const Architecture &architecture : kArchitectures) {
    llvm::Triple triple(architecture.triple);
    bool meansHost = isNative || name.empty() || name == "generic";
    if (meansHost && triple.getArch() != host.getArch())
      continue;
    llvm::StringRef cpu = isNative       ? llvm::sys::getHostCPUName()
                          : name.empty() ? architecture.portableCpu
                                         : name;
    std::string error;
    const llvm::Target *backend =
        llvm::TargetRegistry::lookupTarget(triple, error);
    auto describe = [&](llvm::StringRef processor) {
      return std::unique_ptr<llvm::MCSubtargetInfo>(
          backend->createMCSubtargetInfo(triple.str(), processor, ""));
    };
    if (!backend || !describe("")->isCPUStringValid(cpu))
      continue;

    Target target{.triple = triple.str(), .cpu = cpu.str()};
    std::unique_ptr<llvm::MCSubtargetInfo> info = describe(cpu);
    // A virtual machine may hide extensions that its processor's name implies.
    llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
    for (llvm::StringRef feature : architecture.usefulFeatures)
      if (isNative ? present.lookup(feature)
                   : info->checkFeatures(("+" + feature).str()))
        target.features.push_back(feature.str());
    describeRegisters(target);
    if (name.empty() && triple.isX86()) {
      Target wide = llvm::cantFail(forCpu("x86-64-v4"));
      wide.features.emplace_back("avx512vnni");
      wide.panelColumns = target.panelColumns;
      target.wide = std::make_shared<Target>(std::move(wide));
    }
    return target;
  }
  return llvm::createStringError(
      "'" + name +
      "' is not an x86-64 or AArch64 processor that LLVM knows; "
      "try native, x86-64-v2, x86-64-v3, x86-64-v4 or neoverse-n1");
}

llvm::Expected<Target> Target::named(llvm::StringRef name) {
  Target target{.isCuda = true,
                .isEmulated = name == "cuda-emulated",
                .triple = "nvptx64-nvidia-cuda"};
  if (target.isEmulated)
    name = "sm_90";
  else if (!name.consume_front("cuda:"))
    return forCpu(name);
  constexpr llvm::StringRef kChips[] = {"sm_80", "sm_86",  "sm_89",
                                        "sm_90", "sm_100", "sm_120"};
  if (!llvm::is_contained(kChips, name))
    return llvm::createStringError(
        "'" + name + "' is not a supported CUDA chip; use one of " +
        llvm::join(llvm::ArrayRef(kChips), ", "));
  initializeBackends();
  target.cpu = name;
  // PTX 8.7 is the first to know sm_120, and an older PTX suits more drivers.
  bool isBlackwell = name == "sm_100" || name == "sm_120";
  target.features = {isBlackwell ? "ptx87" : "ptx80"};
  return target;
}

} // namespace raddle
