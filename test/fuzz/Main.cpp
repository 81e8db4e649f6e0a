// Hands libFuzzer's inputs to the target that `--target=NAME` names.

#include "test/fuzz/Target.h"

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <unistd.h>

using namespace raddle::fuzz;

static Target chosen = nullptr;

/// In the working folder, which the driver removes.
std::string raddle::fuzz::fileWith(const std::string &contents) {
  static const std::string kPath =
      std::filesystem::absolute("input-" + std::to_string(getpid()));
  // Truncating a file that has data makes ext4 write it out.
  std::filesystem::remove(kPath);
  std::ofstream(kPath, std::ios::binary) << contents;
  return kPath;
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  for (const auto &[name, target] : listTargets())
    for (const char *argument : std::span(*argv, *argc))
      if (argument == "--target=" + name)
        chosen = target;
  if (chosen)
    return 0;
  for (const auto &[name, target] : listTargets())
    std::cout << name << '\n';
  std::exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  chosen({data, data + size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
