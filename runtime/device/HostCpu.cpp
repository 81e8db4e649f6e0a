// Asks the processor for its features, and Linux for this process's cores.

#include "runtime/device/HostCpu.h"

#include "runtime/device/ControlGroups.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sched.h>
#include <thread>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#else
#error "Raddle runs on x86-64 and AArch64"
#endif

namespace raddle::runtime {
namespace {

#if defined(__x86_64__)
constexpr std::string_view kArchitecture = "x86_64";

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };
/// The bits of XCR0 by which the system promises to save a feature's registers.
constexpr uint32_t kYmm = 0x06;
constexpr uint32_t kZmm = 0xe6;
constexpr uint32_t kExtended = 0x80000001;

struct Feature {
  std::string_view name;
  uint32_t leaf;
  uint32_t subleaf;
  Register word;
  int bit;
  uint32_t savedState = 0;

  bool isPresent() const {
    if (!cpuidBit(leaf, subleaf, word, bit))
      return false;
    if (savedState == 0)
      return true;
    constexpr int kOsXsaveBit = 27;
    if (!cpuidBit(1, 0, Ecx, kOsXsaveBit))
      return false;
    uint32_t xcr0 = 0;
    asm volatile("xgetbv" : "=a"(xcr0) : "c"(0) : "edx");
    return (xcr0 & savedState) == savedState;
  }

  static bool cpuidBit(uint32_t leaf, uint32_t subleaf, Register word,
                       int bit) {
    std::array<unsigned, 4> words = {};
    __get_cpuid_count(leaf, subleaf, &words[Eax], &words[Ebx], &words[Ecx],
                      &words[Edx]);
    return (words[word] >> bit) & 1;
  }
};

constexpr Feature kFeatures[] = {
    {"cmov", 1, 0, Edx, 15},
    {"sse", 1, 0, Edx, 25},
    {"sse2", 1, 0, Edx, 26},
    {"sse3", 1, 0, Ecx, 0},
    {"ssse3", 1, 0, Ecx, 9},
    {"fma", 1, 0, Ecx, 12, kYmm},
    {"cx16", 1, 0, Ecx, 13},
    {"sse4.1", 1, 0, Ecx, 19},
    {"sse4.2", 1, 0, Ecx, 20},
    {"movbe", 1, 0, Ecx, 22},
    {"popcnt", 1, 0, Ecx, 23},
    {"avx", 1, 0, Ecx, 28, kYmm},
    {"f16c", 1, 0, Ecx, 29, kYmm},
    {"bmi", 7, 0, Ebx, 3},
    {"avx2", 7, 0, Ebx, 5, kYmm},
    {"bmi2", 7, 0, Ebx, 8},
    {"avx512f", 7, 0, Ebx, 16, kZmm},
    {"avx512dq", 7, 0, Ebx, 17, kZmm},
    {"adx", 7, 0, Ebx, 19},
    {"avx512ifma", 7, 0, Ebx, 21, kZmm},
    {"avx512cd", 7, 0, Ebx, 28, kZmm},
    {"avx512bw", 7, 0, Ebx, 30, kZmm},
    {"avx512vl", 7, 0, Ebx, 31, kZmm},
    {"avx512vbmi", 7, 0, Ecx, 1, kZmm},
    {"avx512vbmi2", 7, 0, Ecx, 6, kZmm},
    {"gfni", 7, 0, Ecx, 8},
    {"avx512vnni", 7, 0, Ecx, 11, kZmm},
    {"avx512bitalg", 7, 0, Ecx, 12, kZmm},
    {"avx512vpopcntdq", 7, 0, Ecx, 14, kZmm},
    {"avx512vp2intersect", 7, 0, Edx, 8, kZmm},
    {"avx512fp16", 7, 0, Edx, 23, kZmm},
    {"avxvnni", 7, 1, Eax, 4, kYmm},
    {"avx512bf16", 7, 1, Eax, 5, kZmm},
    {"avxifma", 7, 1, Eax, 23, kYmm},
    {"avxvnniint8", 7, 1, Edx, 4, kYmm},
    {"avxneconvert", 7, 1, Edx, 5, kYmm},
    {"avxvnniint16", 7, 1, Edx, 10, kYmm},
    {"sahf", kExtended, 0, Ecx, 0},
    {"lzcnt", kExtended, 0, Ecx, 5},
    {"sse4a", kExtended, 0, Ecx, 6},
    {"prfchw", kExtended, 0, Ecx, 8},
    {"xop", kExtended, 0, Ecx, 11, kYmm},
    {"fma4", kExtended, 0, Ecx, 16, kYmm},
    {"tbm", kExtended, 0, Ecx, 21},
};
#else
constexpr std::string_view kArchitecture = "aarch64";

struct Feature {
  std::string_view name;
  unsigned long word;
  int bit;

  bool isPresent() const { return (getauxval(word) >> bit) & 1; }
};

constexpr Feature kFeatures[] = {
    {"fp-armv8", AT_HWCAP, 0}, {"neon", AT_HWCAP, 1},
    {"lse", AT_HWCAP, 8},      {"fullfp16", AT_HWCAP, 10},
    {"rdm", AT_HWCAP, 12},     {"sha3", AT_HWCAP, 17},
    {"dotprod", AT_HWCAP, 20}, {"sve", AT_HWCAP, 22},
    {"fp16fml", AT_HWCAP, 23}, {"sve2", AT_HWCAP2, 1},
    {"i8mm", AT_HWCAP2, 13},   {"bf16", AT_HWCAP2, 14},
};
#endif

} // namespace

Status checkHostCanRun(std::string_view triple, std::string_view cpu,
                       const std::vector<std::string_view> &features) {
  constexpr const char *kRemedy =
      "; translate the model again with a --cpu that suits this machine, such "
      "as --cpu native here";
  if (triple.substr(0, triple.find('-')) != kArchitecture ||
      triple.find("-linux") == std::string_view::npos)
    return Error(Code::Unsupported, "the plan is for ", triple,
                 ", but this machine is ", kArchitecture, "-linux", kRemedy);

  std::string missing;
  for (std::string_view name : features) {
    const Feature *feature = std::ranges::find(kFeatures, name, &Feature::name);
    bool isKnown = feature != std::end(kFeatures);
    if (!isKnown || !feature->isPresent())
      missing +=
          joinText(missing.empty() ? "" : ", ", name,
                   isKnown ? "" : " (unknown to this version of Raddle)");
  }
  if (!missing.empty())
    return Error(Code::Unsupported, "the plan is for the CPU ", cpu,
                 ", but this machine lacks ", missing, kRemedy);
  return {};
}

int usableCoreCount() {
  cpu_set_t mask;
  int64_t cores = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0)
    cores = CPU_COUNT(&mask);
  // Threads beyond a container's quota get the whole container throttled.
  cores = std::min(cores, readGroupLimits().cores);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

uint64_t usableMemoryBytes() {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(bytes, readGroupLimits().memoryBytes);
}

std::string processorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);)
    if (size_t colon = line.find(": ");
        line.starts_with("model name") && colon != line.npos)
      return line.substr(colon + 2);
  return std::string(kArchitecture);
}

} // namespace raddle::runtime
