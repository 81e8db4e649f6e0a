// Checks the two tensors, and takes the padding out.

#include "tools/raddle/Prompts.h"

#include "runtime/data/Integers.h"
#include "tools/raddle/InputFile.h"

#include <algorithm>

namespace raddle::cli {

using namespace format;

template <typename... Pieces> static Error refuse(const Pieces &...pieces) {
  return Error(Code::InvalidArgument, pieces...);
}

static Result<std::vector<int64_t>> readMatrix(const TensorView &tensor) {
  std::optional<runtime::IntegerType> type =
      runtime::IntegerType::of(tensor.type);
  if (!type || tensor.shape.size() != 2 ||
      (tensor.shape[0] != 0 && tensor.shape[1] == 0))
    return refuse("'", tensor.name, "' is ", nameOf(tensor.type),
                  printShape(tensor.shape),
                  "; it must be integers of shape [batch, length], and no "
                  "prompt may be empty");
  std::vector<int64_t> values(tensor.shape[0] * tensor.shape[1]);
  RADDLE_TRY(runtime::convertIntegers(tensor.bytes.data(), *type,
                                      std::as_writable_bytes(std::span(values)),
                                      I64));
  return values;
}

static Result<Prompts> promptsOf(std::span<const TensorView> tensors) {
  auto ids = std::ranges::find(tensors, "input_ids", &TensorView::name);
  auto mask = std::ranges::find(tensors, "attention_mask", &TensorView::name);
  constexpr const char *kExpected = "; generation takes 'input_ids' and, if "
                                    "there is padding, 'attention_mask'";
  if (ids == tensors.end())
    return refuse("input 'input_ids' is missing", kExpected);
  for (auto tensor = tensors.begin(); tensor != tensors.end(); ++tensor)
    if (tensor != ids && tensor != mask)
      return refuse("there is no input named '", tensor->name, "'", kExpected);

  RADDLE_ASSIGN(std::vector<int64_t> tokens, readMatrix(*ids));
  std::vector<int64_t> isReal(tokens.size(), 1);
  if (mask != tensors.end()) {
    if (!std::ranges::equal(mask->shape, ids->shape))
      return refuse("'attention_mask' has shape ", printShape(mask->shape),
                    ", but 'input_ids' has ", printShape(ids->shape),
                    "; they must be the same");
    RADDLE_ASSIGN(isReal, readMatrix(*mask));
  }
  Prompts prompts(ids->shape[0]);
  for (size_t index = 0; index < tokens.size(); ++index)
    if (isReal[index] == 1)
      prompts[index / ids->shape[1]].push_back(tokens[index]);
    else if (isReal[index] != 0)
      return refuse("'attention_mask' holds ", isReal[index],
                    "; it must be 1 for a token and 0 for padding");
  return prompts;
}

Result<Prompts> readPrompts(const std::string &path) {
  RADDLE_ASSIGN(auto file,
                InputFile::open(path, std::vector<std::string>{"input_ids"}));
  Result<Prompts> prompts = promptsOf(file.tensors);
  if (!prompts.ok())
    return prompts.error().within(path);
  return prompts;
}

} // namespace raddle::cli
