// What the user asks of the layout: `--devices` and `--parallel`.

#ifndef RADDLE_PASSES_SEARCH_PARALLELOPTIONS_H
#define RADDLE_PASSES_SEARCH_PARALLELOPTIONS_H

#include "dialects/graph/Types.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <string>

namespace raddle {

struct ParallelOptions {
  int64_t devices = 1;
  /// The keys that `--parallel` names. A word, such as a value of `recompute`,
  /// is its position among the key's words.
  llvm::StringMap<int64_t> pins;

  std::optional<int64_t> pinned(StringRef key) const;
  /// The pins, as `--parallel` takes them.
  std::string pinsAsText() const;
  /// Every key with its pinned value, or else the one that turns it off.
  DictionaryAttr asAttribute(MLIRContext *context) const;
};

class ParallelOptionsError : public llvm::ErrorInfo<ParallelOptionsError> {
public:
  ParallelOptionsError(bool isWrongUsage, const Twine &text)
      : isWrongUsage(isWrongUsage), text(text.str()) {}

  void log(raw_ostream &stream) const override { stream << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  static char ID;
  /// False if the request is well formed, but is not supported.
  bool isWrongUsage;

private:
  std::string text;
};

/// Reads the value of `--parallel`, which may be empty. Without `devices`, the
/// count is the product of the pinned axes. Fails with a
/// `ParallelOptionsError`.
llvm::Expected<ParallelOptions>
parseParallelOptions(std::optional<int64_t> devices, StringRef parallel);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_PARALLELOPTIONS_H
