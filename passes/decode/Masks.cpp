// Reads a bias as a function of (batch, head, query, key), in the regions that
// the distance from the key to the query marks out.

#include "passes/decode/Masks.h"

#include <numeric>
#include <sstream>

namespace raddle::decode {

/// A key whose bias is this far below that of the query's own has no weight.
/// It is the mildest mask in use, and takes scores to be far smaller.
constexpr double kHidingMargin = 1e4;

MaskReader::MaskReader(const Prompt &prompt)
    : prompt(prompt),
      limit(prompt.maxPositions != 0 ? prompt.maxPositions : kMostPositions),
      elements(limit) {}

Mask MaskReader::read(AttentionOp op) {
  if (!known.contains(op.getBias()))
    known.try_emplace(op.getBias(), prove(op));
  return known.at(op.getBias());
}

Interval MaskReader::atDistance(Value bias, Size distance) {
  MLIRContext *context = bias.getContext();
  Index index;
  for (auto [name, extent] :
       llvm::zip_equal(std::array{"at_batch", "at_head", "at_query", "at_key"},
                       shapeOf(bias)))
    index.push_back(extent.is(1) ? constantSize(context, 0)
                                 : indexSize(name, extent));
  bool looksBack = provablyNonNegative(distance);
  Size earlier = symbolSize(context, "at_earlier");
  Size later = looksBack ? earlier + distance : earlier - distance;
  DenseMap<Size, Size> region = {{index[2], looksBack ? later : earlier},
                                 {index[3], looksBack ? earlier : later}};
  if (!prompt.length.asConstant())
    region[prompt.length] = later + 1 + symbolSize(context, "at_rest");
  return elements.read(bias, index, std::move(region));
}

static std::string describe(Interval bias) {
  if (bias.isUnknown())
    return "unknown";
  std::ostringstream text;
  if (!bias.isPoint())
    text << "from " << bias.low << " to ";
  text << bias.high;
  return text.str();
}

Mask MaskReader::prove(AttentionOp op) {
  Value bias = op.getBias();
  if (prompt.reaches(bias))
    throw Refusal(op.getLoc(),
                  "the mask of this attention depends on the tokens, so it "
                  "cannot be proven causal; make it from positions and "
                  "'attention_mask' alone");
  Size any = symbolSize(op.getContext(), "at_distance");
  Interval own = atDistance(bias, constantSize(op.getContext(), 0));
  // With a finite mask, a query whose own key is masked too sees every key.
  auto isHidden = [&](Interval other) {
    return other.high == -HUGE_VAL || own.low - other.high >= kHidingMargin;
  };
  if (Interval later = atDistance(bias, -any - 1); !isHidden(later))
    throw Refusal(op.getLoc(),
                  "this attention may look ahead, so the model is not causal: "
                  "the bias of a later key is " +
                      describe(later) + ", and that of a query's own key is " +
                      describe(own) +
                      "; mask later keys with minus infinity, or use --mode "
                      "infer");

  Mask mask;
  int64_t seen = 0, hidden = limit - 1;
  if (hidden > 0 && isHidden(atDistance(bias, any + hidden))) {
    while (hidden - seen > 1) {
      int64_t middle = std::midpoint(seen, hidden);
      (isHidden(atDistance(bias, any + middle)) ? hidden : seen) = middle;
    }
    mask.window = hidden;
  }
  Interval visible = atDistance(
      bias, mask.window ? indexSize("at_near",
                                    constantSize(op.getContext(), *mask.window))
                        : any);
  mask.hasBias = !visible.isPoint() || std::abs(visible.low) >= kHidingMargin;
  return mask;
}

} // namespace raddle::decode
