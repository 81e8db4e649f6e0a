// The arithmetic and memory access of single elements, or of vectors of them.
//
// In registers, half-precision floats are f32, booleans are i1 and integers are
// signless. Operands may mix scalars and vectors.

#ifndef RADDLE_PASSES_CODEGEN_SCALARS_H
#define RADDLE_PASSES_CODEGEN_SCALARS_H

#include "dialects/graph/Ops.h"

namespace raddle::codegen {

/// The type in which elements of `elementType` are computed.
Type registerType(Type elementType);

/// `value` in every lane, unless it is a vector already.
Value toVector(ImplicitLocOpBuilder &b, Value value, int64_t laneCount);
/// Turns all of `values` into vectors if one of them is.
void matchLanes(ImplicitLocOpBuilder &b, MutableArrayRef<Value> values);
/// A constant of `type`, a register type or a vector of one.
Value number(ImplicitLocOpBuilder &b, Type type, double value);

Value emitUnary(ImplicitLocOpBuilder &b, graph::UnaryKind kind, Value input,
                Type elementType);
/// An integer divisor must not be zero.
Value emitBinary(ImplicitLocOpBuilder &b, graph::BinaryKind kind, Value lhs,
                 Value rhs, Type elementType);
Value emitCompare(ImplicitLocOpBuilder &b, graph::Predicate predicate,
                  Value lhs, Value rhs, Type elementType);
Value emitSelect(ImplicitLocOpBuilder &b, Value condition, Value onTrue,
                 Value onFalse);
Value emitCast(ImplicitLocOpBuilder &b, Value input, Type from, Type to);

/// Combines the lanes of a vector, pairwise.
Value reduceLanes(ImplicitLocOpBuilder &b, graph::BinaryKind kind, Value vector,
                  Type elementType);
/// Whether `condition`, a scalar or a vector, holds in any lane.
Value anyLane(ImplicitLocOpBuilder &b, Value condition);
/// `elementType` if `model` is a scalar, or else a vector of it as long.
Type shapedLike(Value model, Type elementType);

/// The form of an element in memory, its size, and its value in a register.
Type storageType(Type elementType);
int64_t storageBytes(Type elementType);
Value fromStorage(ImplicitLocOpBuilder &b, Value stored, Type elementType);

/// Drops the precision that an element of `elementType` lacks.
Value roundTo(ImplicitLocOpBuilder &b, Value value, Type elementType);

/// `pointer` moved on by `offset` elements; a vector of offsets gives a vector.
Value advance(ImplicitLocOpBuilder &b, Value pointer, Type elementType,
              Value offset);
/// Neighbouring elements, or those at a vector of pointers. Lanes that `mask`
/// turns off are not touched, and load as zero. The address is a multiple of
/// `alignedElements` elements.
Value loadVector(ImplicitLocOpBuilder &b, Value pointer, Type elementType,
                 int64_t laneCount, Value mask = {},
                 int64_t alignedElements = 1);
void storeVector(ImplicitLocOpBuilder &b, Value value, Value pointer,
                 Type elementType, Value mask = {},
                 int64_t alignedElements = 1);
Value loadScalar(ImplicitLocOpBuilder &b, Value pointer, Type elementType);
void storeScalar(ImplicitLocOpBuilder &b, Value value, Value pointer,
                 Type elementType);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_SCALARS_H
