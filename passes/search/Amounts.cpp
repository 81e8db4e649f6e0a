// Turns sharded types and changes of layout into the simulator's terms.

#include "passes/search/Amounts.h"

#include "llvm/ADT/StringSwitch.h"

namespace raddle {

using simulate::Amount;
using simulate::Collective;

simulate::Axis axisNamed(StringRef name) {
  return llvm::StringSwitch<simulate::Axis>(name)
      .Case(dist::kMicrobatchAxis, simulate::kMicrobatch)
      .Case(dist::kDataAxis, simulate::kData)
      .Case(dist::kExpertAxis, simulate::kExpert)
      .Case(dist::kContextAxis, simulate::kContext)
      .Default(simulate::kTensor);
}

std::optional<Collective> collectiveBetween(dist::Layout from,
                                            dist::Layout to) {
  if (from == to || from.isReplicated())
    return std::nullopt;
  if (from.isSplit())
    return Collective::AllGather;
  return to.isSplit() ? Collective::ReduceScatter : Collective::AllReduce;
}

double Amounts::evaluate(Size size) {
  auto [entry, isNew] = exampleSizes.try_emplace(size);
  if (isNew)
    entry->second = static_cast<double>(graph::evaluateExample(size, module));
  return entry->second;
}

std::optional<simulate::SplitDim> Amounts::splitOf(Type tensor, int64_t dim) {
  auto type = cast<graph::TensorType>(tensor);
  simulate::SplitDim result{evaluate(type.getDim(dim))};
  for (graph::SplitAttr split : type.getSplits())
    if (split.getDim() == dim)
      result.deals.push_back({axisNamed(split.getAxis()),
                              result.extent / evaluate(split.getUnits())});
  if (result.deals.empty() || result.extent <= 0)
    return std::nullopt;
  return result;
}

Amount Amounts::extents(Type tensor, ArrayRef<int64_t> dims) {
  double whole = 1;
  std::vector<simulate::SplitDim> splits;
  for (int64_t dim : dims) {
    whole *= evaluate(cast<graph::TensorType>(tensor).getDim(dim));
    if (auto split = splitOf(tensor, dim))
      splits.push_back(std::move(*split));
  }
  return {whole, std::move(splits)};
}

Amount Amounts::elements(Type tensor) {
  int64_t rank = cast<graph::TensorType>(tensor).getRank();
  return extents(tensor, llvm::to_vector(llvm::seq(rank)));
}

Amount Amounts::bytes(Type tensor) {
  return elements(tensor) *
         double(cast<graph::TensorType>(tensor).getElementBytes());
}

} // namespace raddle
