// What the user asks of the layout: `--devices` and `--parallel`.

#include "passes/search/ParallelOptions.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

namespace raddle {

char ParallelOptionsError::ID;

namespace {

constexpr int64_t kMaxCount = 1 << 20;

struct Key {
  StringLiteral name;
  /// The least value, which turns the technique off.
  int64_t neutral = 1;
  int64_t max = kMaxCount;
  ArrayRef<StringLiteral> words = {};
  /// Whether it multiplies the number of devices.
  bool isAxis = false;

  std::string spell(int64_t value) const {
    return words.empty() ? std::to_string(value) : words[value].str();
  }
};

constexpr StringLiteral kRecomputeWords[] = {"none", "selective", "full"};
constexpr Key kKeys[] = {
    {"dp", 1, kMaxCount, {}, true},
    {"tp", 1, kMaxCount, {}, true},
    {"pp", 1, kMaxCount, {}, true},
    {"cp", 1, kMaxCount, {}, true},
    {"ep"},
    {"sp", 0, 1},
    {"zero", 0, 3},
    {"microbatches"},
    {"interleave"},
    {"recompute", 0, 2, kRecomputeWords},
};

} // namespace

static llvm::Error wrongUsage(const Twine &text) {
  return llvm::make_error<ParallelOptionsError>(true, text);
}

static llvm::Expected<int64_t> parseValue(const Key &key, StringRef text) {
  if (!key.words.empty()) {
    const auto *word = llvm::find(key.words, text);
    if (word != key.words.end())
      return word - key.words.begin();
    return wrongUsage("--parallel: " + key.name + " is '" + text +
                      "'; choose from " + llvm::join(key.words, ", "));
  }
  int64_t value = 0;
  if (text.getAsInteger(10, value) || value < key.neutral || value > key.max)
    return wrongUsage("--parallel: " + key.name + " is '" + text +
                      "'; give a whole number from " + Twine(key.neutral) +
                      " to " + Twine(key.max));
  return value;
}

static llvm::Error parsePin(StringRef pin, ParallelOptions &options) {
  if (!pin.contains('='))
    return wrongUsage("--parallel: '" + pin +
                      "' is not KEY=VALUE; write, for instance, dp=2,tp=2");
  StringRef name = pin.split('=').first.trim();
  const Key *key =
      llvm::find_if(kKeys, [&](const Key &key) { return key.name == name; });
  if (key == std::end(kKeys)) {
    auto names =
        llvm::map_range(kKeys, [](const Key &key) { return key.name; });
    return wrongUsage("--parallel: there is no key '" + name +
                      "'; the keys are " +
                      llvm::join(llvm::to_vector(names), ", "));
  }
  llvm::Expected<int64_t> value =
      parseValue(*key, pin.split('=').second.trim());
  if (!value)
    return value.takeError();
  if (!options.pins.try_emplace(name, *value).second)
    return wrongUsage("--parallel: " + name + " is given twice");
  return llvm::Error::success();
}

static llvm::Error countDevices(std::optional<int64_t> devices,
                                ParallelOptions &options) {
  int64_t experts = options.pinned("ep").value_or(1);
  if (options.pinned("dp").value_or(experts) % experts != 0)
    return wrongUsage("--parallel " + options.pinsAsText() +
                      ": ep must divide dp");
  int64_t pinned = options.pinned("dp") ? 1 : experts;
  for (const Key &key : kKeys)
    if (key.isAxis)
      pinned = std::min(pinned * options.pinned(key.name).value_or(1),
                        kMaxCount + 1);
  bool hasFreeAxis = llvm::any_of(kKeys, [&](const Key &key) {
    return key.isAxis && !options.pinned(key.name);
  });
  options.devices = devices.value_or(pinned);
  if (options.devices < 1 || options.devices > kMaxCount)
    return wrongUsage("the number of devices must be from 1 to " +
                      Twine(kMaxCount));
  if (hasFreeAxis ? options.devices % pinned != 0 : options.devices != pinned)
    return wrongUsage("--parallel " + options.pinsAsText() + " needs " +
                      (hasFreeAxis ? "a multiple of " : "") + Twine(pinned) +
                      " devices, but there are " + Twine(options.devices));
  return llvm::Error::success();
}

llvm::Expected<ParallelOptions>
parseParallelOptions(std::optional<int64_t> devices, StringRef parallel) {
  ParallelOptions options;
  if (!parallel.empty())
    for (StringRef pin : llvm::split(parallel, ','))
      if (llvm::Error error = parsePin(pin, options))
        return error;
  int64_t calls = 1;
  for (StringRef key : {"pp", "interleave", "microbatches"})
    calls *= options.pinned(key).value_or(1);
  if (calls > kMaxCount)
    return wrongUsage("--parallel " + options.pinsAsText() +
                      ": pp x interleave x microbatches is past the limit of " +
                      Twine(kMaxCount));
  if (llvm::Error error = countDevices(devices, options))
    return error;
  return options;
}

std::optional<int64_t> ParallelOptions::pinned(StringRef key) const {
  auto pin = pins.find(key);
  return pin == pins.end() ? std::nullopt : std::optional(pin->second);
}

std::string ParallelOptions::pinsAsText() const {
  SmallVector<std::string> texts;
  for (const Key &key : kKeys)
    if (std::optional<int64_t> value = pinned(key.name))
      texts.push_back(key.name.str() + "=" + key.spell(*value));
  return llvm::join(texts, ",");
}

DictionaryAttr ParallelOptions::asAttribute(MLIRContext *context) const {
  mlir::Builder b(context);
  NamedAttrList settings;
  for (const Key &key : kKeys) {
    int64_t value = pinned(key.name).value_or(key.neutral);
    if (key.words.empty())
      settings.set(key.name, b.getI64IntegerAttr(value));
    else
      settings.set(key.name, b.getStringAttr(key.words[value]));
  }
  return settings.getDictionary(context);
}

} // namespace raddle
