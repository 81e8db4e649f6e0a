// Respells PyTorch's includes, namespaces and macros. It works on tokens, so it
// also reaches macro bodies and the branches of an #if that were not taken.

#include "frontend/extension/Extension.h"

#include "clang/Basic/CharInfo.h"
#include "clang/Lex/Lexer.h"
#include "llvm/Support/Regex.h"

namespace raddle::extension {
using namespace clang;

namespace {
struct Word {
  unsigned offset;
  StringRef text;
  bool startsLine;

  unsigned end() const { return offset + text.size(); }
};

class Rewriter {
public:
  explicit Rewriter(const OwnFile &file);
  std::string run();

private:
  StringRef at(size_t index) const {
    return index < words.size() ? words[index].text : "";
  }
  /// Keeps the line breaks of what it replaces.
  void replace(unsigned first, unsigned end, const std::string &text);
  bool namesFramework(size_t index) const;
  void rewriteInclude(size_t index);
  void rewriteMacro(size_t index);

  const OwnFile &file;
  std::vector<Word> words;
  /// By the first byte and the end of what each replaces.
  std::map<std::pair<unsigned, unsigned>, std::string> edits;
  bool needsAliases = false;
};
} // namespace

constexpr std::pair<llvm::StringLiteral, const char *> kMacros[] = {
    {"TORCH_LIBRARY", "RADDLE_LIBRARY"},
    {"TORCH_LIBRARY_FRAGMENT", "RADDLE_LIBRARY"},
    {"TORCH_LIBRARY_IMPL", "RADDLE_LIBRARY_IMPL"},
    {"PYBIND11_MODULE", "RADDLE_LIBRARY"},
    {"TORCH_FN", ""},
    {"TORCH_SELECTIVE_NAME", ""},
    {"TORCH_SELECTIVE_SCHEMA", ""},
    {"TORCH_CHECK", "RADDLE_CHECK"},
    {"TORCH_CHECK_VALUE", "RADDLE_CHECK"},
    {"TORCH_CHECK_TYPE", "RADDLE_CHECK"},
    {"TORCH_CHECK_INDEX", "RADDLE_CHECK"},
    {"TORCH_CHECK_EQ", "RADDLE_CHECK_EQ"},
    {"TORCH_INTERNAL_ASSERT", "RADDLE_CHECK"},
    {"AT_ASSERT", "RADDLE_CHECK"},
    {"AT_ASSERTM", "RADDLE_CHECK"},
    {"AT_ERROR", "RADDLE_FAIL"},
    {"AT_CUDA_CHECK", "RADDLE_CUDA_CHECK"},
    {"C10_CUDA_CHECK", "RADDLE_CUDA_CHECK"},
    {"C10_CUDA_KERNEL_LAUNCH_CHECK", "RADDLE_CUDA_CHECK_LAUNCH"},
    {"AT_DISPATCH_SWITCH", "RADDLE_DISPATCH_SWITCH"},
    {"AT_DISPATCH_CASE", "RADDLE_DISPATCH_CASE"},
    {"AT_DISPATCH_CASE_FLOATING_TYPES", "RADDLE_DISPATCH_CASE_FLOATING_TYPES"},
    {"AT_DISPATCH_CASE_INTEGRAL_TYPES", "RADDLE_DISPATCH_CASE_INTEGRAL_TYPES"},
    {"AT_DISPATCH_CASE_ALL_TYPES", "RADDLE_DISPATCH_CASE_ALL_TYPES"}};

static bool covers(const OwnFile::Ranges &ranges, unsigned offset) {
  return llvm::any_of(ranges, [&](auto range) {
    return range.first <= offset && offset < range.second;
  });
}

Rewriter::Rewriter(const OwnFile &file) : file(file) {
  LangOptions language;
  language.CPlusPlus = language.CPlusPlus11 = language.CPlusPlus14 =
      language.CPlusPlus17 = true;
  language.LineComment = language.RawStringLiterals = true;
  const char *start = file.text.c_str();
  Lexer lexer(SourceLocation(), language, start, start,
              start + file.text.size());
  Token token{};
  for (lexer.LexFromRawLexer(token); token.isNot(tok::eof);
       lexer.LexFromRawLexer(token)) {
    const char *first = lexer.getBufferLocation() - token.getLength();
    words.push_back({unsigned(first - start),
                     StringRef(first, token.getLength()),
                     token.isAtStartOfLine()});
  }
}

void Rewriter::replace(unsigned first, unsigned end, const std::string &text) {
  edits[{first, end}] =
      text +
      std::string(StringRef(file.text).slice(first, end).count('\n'), '\n');
}

bool Rewriter::namesFramework(size_t index) const {
  if (!llvm::is_contained({"at", "c10", "torch", "pybind11", "py"}, at(index)))
    return false;
  bool isNested = at(index - 1) == "::" && !at(index - 2).empty() &&
                  isAsciiIdentifierStart(at(index - 2)[0]) &&
                  !llvm::is_contained({"return", "const", "using", "namespace",
                                       "static", "inline"},
                                      at(index - 2));
  return !isNested && (at(index + 1) == "::" ||
                       (at(index - 1) == "namespace" && at(index + 1) != "=") ||
                       (at(index - 1) == "=" && at(index - 3) == "namespace"));
}

void Rewriter::rewriteInclude(size_t index) {
  size_t last = index + 2;
  while (at(index + 2) == "<" && last + 1 < words.size() && at(last) != ">" &&
         !words[last + 1].startsLine)
    ++last;
  StringRef header = StringRef(file.text).slice(words[index + 2].offset + 1,
                                                words[last].end() - 1);
  if (header != "Python.h" &&
      !llvm::is_contained({"ATen", "c10", "torch", "pybind11", "THC"},
                          header.split('/').first))
    return;
  bool isCuda = header.contains_insensitive("cuda") ||
                header.starts_with("THC") || !file.launches.empty();
  replace(words[index + 2].offset, words[last].end(),
          isCuda ? "<raddle/extension/cuda.h>" : "<raddle/extension.h>");
}

void Rewriter::rewriteMacro(size_t index) {
  const Word &word = words[index];
  for (auto [theirs, ours] : kMacros)
    if (word.text == theirs)
      replace(word.offset, word.end(), ours);
  static const llvm::Regex dispatch(
      "^AT_DISPATCH_(FLOATING|INTEGRAL|ALL)_TYPES(_AND2?)?(_HALF)?$");
  SmallVector<StringRef, 4> parts;
  if (word.text.starts_with("AT_") && at(index + 1) == "(" &&
      dispatch.match(word.text, &parts)) {
    replace(word.offset, word.end(), ("RADDLE_DISPATCH" + parts[2]).str());
    replace(
        words[index + 1].offset, words[index + 1].end(),
        ("(" + parts[1] + (parts[3].empty() ? ", " : ", raddle::ext::kHalf, "))
            .str());
  }
}

std::string Rewriter::run() {
  for (size_t index = 0; index < words.size(); ++index) {
    const Word &word = words[index];
    if (covers(file.pythonEntries, word.offset))
      continue;
    if (covers(file.deviceCode, word.offset))
      needsAliases |= namesFramework(index);
    else if (word.startsLine && word.text == "#" &&
             at(index + 1) == "include" && !at(index + 2).empty())
      rewriteInclude(index);
    else if (namesFramework(index))
      replace(word.offset, word.end(), "raddle::ext");
    else
      rewriteMacro(index);
    if (word.text == "extern" && at(index + 1) == "\"C\"" &&
        index + 2 < words.size() &&
        covers(file.pythonEntries, words[index + 2].offset))
      replace(word.offset, words[index + 1].end(), "");
  }
  for (auto [first, end] : file.pythonEntries)
    replace(first, end, "");
  bool checksLaunches = false;
  for (auto [first, end] : file.launches)
    if (!covers(file.deviceCode, first)) {
      replace(first, first, "RADDLE_LAUNCH(");
      replace(end, end, ")");
      checksLaunches = true;
    }

  std::string result;
  if (checksLaunches)
    result += "#include <raddle/extension/cuda.h>\n";
  if (needsAliases)
    result += "#include <raddle/extension.h>\n"
              "namespace at = raddle::ext;\nnamespace c10 = "
              "raddle::ext;\nnamespace torch = raddle::ext;\n";
  if (!result.empty())
    result += "#line 1\n";
  // A byte-order mark may only come first.
  unsigned copied = file.text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  for (const auto &[range, text] : edits)
    if (range.first >= copied) {
      result += file.text.substr(copied, range.first - copied) + text;
      copied = range.second;
    }
  return result + file.text.substr(copied);
}

std::string rewrite(const OwnFile &file) { return Rewriter(file).run(); }

} // namespace raddle::extension
