// Rounds matrices of weights to a few bits.

#ifndef RADDLE_RUNTIME_FORMAT_QUANTIZATION_H
#define RADDLE_RUNTIME_FORMAT_QUANTIZATION_H

#include "runtime/format/QuantizedBlock.h"
#include "runtime/format/Recipe.h"

namespace raddle::format {

/// Runs `Recipe::rowRanges`, and trusts its argument.
Result<StridedTensor> findRowRanges(const StridedTensor &matrix);

/// Streams `Recipe::quantize`, and trusts its arguments. `ranges` is dense.
Status quantizeMatrices(const StridedTensor &matrices, QuantizedBlock block,
                        const StridedTensor *ranges, const ByteSink &sink);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_QUANTIZATION_H
