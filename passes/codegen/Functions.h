// Transcendental and random functions of scalars and vectors.

#ifndef RADDLE_PASSES_CODEGEN_FUNCTIONS_H
#define RADDLE_PASSES_CODEGEN_FUNCTIONS_H

#include "passes/codegen/Scalars.h"

namespace raddle::codegen {

/// Whether `b` is inside a CUDA kernel, whose library and conversions are
/// quicker than what is spelled out for a CPU.
bool isOnGpu(ImplicitLocOpBuilder &b);

/// In f32 on a CPU, the relative error is below 3e-7, and what would be below
/// 2e-38 is 0.
Value emitExp(ImplicitLocOpBuilder &b, Value x);
Value emitErf(ImplicitLocOpBuilder &b, Value x);

/// An f32 in [0, 1): the top 24 bits of the first word that Threefry-2x32 gives
/// after 13 rounds, for two `i64` whose low halves are their first words.
Value emitRandom(ImplicitLocOpBuilder &b, Value key, Value counter);

/// Calls the C library's function on each lane; `name` is its f64 version's.
/// The operands have one type.
Value callLibm(ImplicitLocOpBuilder &b, StringRef name,
               ArrayRef<Value> operands);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_FUNCTIONS_H
