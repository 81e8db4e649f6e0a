// Branches, loops and checks that depend on data.
//
// A body may read any tensor that was built before it. In training, where
// gradients must flow, a loop with a constant count is unrolled and the rest is
// refused.

#ifndef RADDLE_FRONTEND_COMMON_CONTROLFLOW_H
#define RADDLE_FRONTEND_COMMON_CONTROLFLOW_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

using Values = SmallVector<Value>;

/// Builds both sides, which give tensors of the same types and ranks. An extent
/// in which they differ is bound when the model runs.
Values branch(ModelBuilder &b, Value condition, function_ref<Values()> onTrue,
              function_ref<Values()> onFalse);

/// Calls `body` `count` times, with the iteration's number as an `i64` scalar.
/// It gives what it carries on, and then any rows. The results are what the
/// last call carried on, and then the stacks of those rows.
Values repeat(ModelBuilder &b, Size count, ValueRange initial,
              function_ref<Values(Value iteration, ValueRange carried)> body);

/// Calls `body` for as long as `goesOn` holds of what it carries.
Values repeatWhile(ModelBuilder &b, ValueRange initial,
                   function_ref<Value(ValueRange carried)> goesOn,
                   function_ref<Values(ValueRange carried)> body);

/// `repeat`, over the first dimension of `sequences`. Backwards too, row `i` of
/// a stack belongs to row `i` of the sequences.
Values scan(ModelBuilder &b, ValueRange sequences, ValueRange initial,
            function_ref<Values(ValueRange rows, ValueRange carried)> body,
            bool isBackwards = false);

/// Fails the run with `message` unless no element of `condition` is zero.
void requireAll(ModelBuilder &b, Value condition, const Twine &message);

/// The value of an integer scalar, which may be negative.
Size bindInteger(ModelBuilder &b, Value scalar, const Twine &meaning);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_CONTROLFLOW_H
