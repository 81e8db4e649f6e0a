// A parser, as libFuzzer calls it.

#ifndef RADDLE_TEST_FUZZ_TARGET_H
#define RADDLE_TEST_FUZZ_TARGET_H

#include <map>
#include <string>

namespace raddle::fuzz {

/// It may refuse its input, but must not crash, hang or run out of memory.
using Target = void (*)(const std::string &input);

/// Each fuzzer defines it.
std::map<std::string, Target> listTargets();

/// The path of a file that holds `contents`, until the next call.
std::string fileWith(const std::string &contents);

} // namespace raddle::fuzz

#endif // RADDLE_TEST_FUZZ_TARGET_H
