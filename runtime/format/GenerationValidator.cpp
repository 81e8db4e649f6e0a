// The engine fills a plan's ports and sizes its cache without looking at them.

#include "runtime/format/GenerationValidator.h"

#include "runtime/format/Sizes.h"
#include "runtime/format/Validator.h"

#include <algorithm>
#include <set>

namespace raddle::format {
namespace {
constexpr uint32_t kMaxPageTokens = 1 << 16;
constexpr int64_t kMaxVocabulary = int64_t{1} << 30;

class GenerationValidator : Validator {
public:
  explicit GenerationValidator(const Manifest &manifest)
      : Validator(manifest) {}

  Status run() {
    checkAttachments();
    checkCache();
    if (manifest.has_generation()) {
      checkLimits(manifest.generation());
      checkPorts();
    }
    return status;
  }

private:
  void checkAttachments() {
    std::set<std::string_view> names;
    for (const Attachments::File &file : manifest.attachments().files()) {
      std::string_view name = file.name();
      require(!name.empty() && name != "." && name != ".." &&
                  name.find('/') == name.npos && name.find('\0') == name.npos,
              "the attachment '", name, "' is not named as a file is");
      require(names.insert(name).second, "two attachments are named '", name,
              "'");
      checkIndex("blob", file.blob(), manifest.blobs_size());
    }
    require(manifest.attachments().context_tokens() >= 0, "the context has ",
            manifest.attachments().context_tokens(), " tokens");
  }

  bool isCachePages(uint32_t index) const {
    const Size &size = manifest.sizes(static_cast<int>(index));
    return size.kind() == Size::SYMBOL &&
           manifest.symbols(static_cast<int>(size.value()))
               .has_is_cache_pages();
  }

  void checkCache() {
    require(manifest.has_generation() ||
                std::ranges::none_of(manifest.symbols(),
                                     &Symbol::has_is_cache_pages),
            "a plan that does not generate has a cache");
    for (const Program &program : manifest.programs())
      for (const Variable &variable : program.variables())
        if (variable.kind() == Variable::CACHE)
          require(!variable.shape().empty() && isCachePages(variable.shape(0)),
                  "a cache's first dimension is not the number of pages");
  }

  void checkLimits(const Generation &generation) {
    require(!manifest.has_training(), "the plan both trains and generates");
    require(generation.page_tokens() >= 1 &&
                generation.page_tokens() <= kMaxPageTokens,
            "a page of the cache has ", generation.page_tokens(), " tokens");
    require(generation.vocabulary() >= 1 &&
                generation.vocabulary() <= kMaxVocabulary,
            "the vocabulary has ", generation.vocabulary(), " tokens");
    require(generation.max_positions() >= 0 && generation.window() >= 0,
            "the window or the limit on positions is negative");
  }

  bool checkPort(const Port &port, int setting, ElementType type, int rank) {
    return require(port.setting() == setting && port.type() == type &&
                       port.shape_size() == rank,
                   "'", port.name(),
                   "' is misplaced, or has the wrong type or rank");
  }

  void checkPorts() {
    constexpr int kInputs = Port::LOGITS - Port::TOKENS;
    if (!require(
            manifest.inputs_size() == kInputs && manifest.outputs_size() == 1,
            "a plan that generates needs ", kInputs, " inputs and 1 output"))
      return;
    for (int setting = Port::TOKENS; const Port &port : manifest.inputs()) {
      checkPort(port, setting, I64, setting == Port::PAGE_TABLE ? 2 : 1);
      ++setting;
    }
    const Port &logits = manifest.outputs(0);
    if (!checkPort(logits, Port::LOGITS, F32, 2))
      return;
    require(constantOf(manifest, logits.shape(1)) ==
                manifest.generation().vocabulary(),
            "the logits are not as wide as the vocabulary");
  }
};
} // namespace

Status validateGeneration(const Manifest &manifest) {
  return GenerationValidator(manifest).run();
}

} // namespace raddle::format
