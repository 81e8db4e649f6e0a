// What attention and its gradient both read.

#ifndef RADDLE_PASSES_CODEGEN_ATTENTIONOPERANDS_H
#define RADDLE_PASSES_CODEGEN_ATTENTIONOPERANDS_H

#include "dialects/graph/Ops.h"

namespace raddle::codegen {

struct AttentionOperands {
  template <typename Op> static AttentionOperands of(Op op) {
    return {op.getQuery(),
            op.getKey(),
            op.getValue(),
            op.getBias(),
            op.getKeep(),
            op.getScale().convertToDouble(),
            op.getZeroesMaskedRows()};
  }

  /// `keep` may be null.
  Value query, key, value, bias, keep;
  double scale;
  bool zeroesMaskedRows;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_ATTENTIONOPERANDS_H
