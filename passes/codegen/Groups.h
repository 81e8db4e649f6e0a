// The groups of a grouped product, whose ends are data.

#ifndef RADDLE_PASSES_CODEGEN_GROUPS_H
#define RADDLE_PASSES_CODEGEN_GROUPS_H

#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// The positions of `group` in a dimension of `extent`, whatever `ends` holds.
Span spanOfGroup(KernelEmitter &emitter, Value ends, Size group, Size extent);

/// Cuts `rows`, of which there are at most `mostRows`, where groups end, and
/// runs `body` on each piece that is not empty. For the piece in no group,
/// `isInGroup` is false and `group` must not be used.
void forEachGroupIn(
    KernelEmitter &emitter, Value ends, Span rows, Size mostRows, Size extent,
    function_ref<void(Size group, Value isInGroup, Span piece)> body);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_GROUPS_H
