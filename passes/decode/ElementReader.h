// Bounds an element of a tensor at a symbolic index, without running the model.

#ifndef RADDLE_PASSES_DECODE_ELEMENTREADER_H
#define RADDLE_PASSES_DECODE_ELEMENTREADER_H

#include "dialects/graph/ViewIndex.h"
#include "passes/decode/Table.h"

namespace raddle::decode {

/// What is known of one element, whatever the symbols are.
struct Element {
  Interval range;
  /// Its value, if it is arithmetic on the index and on sizes; or null.
  Size exact = {};
};

class ElementReader {
public:
  /// Every symbol that has no bound is taken to be below `limit`.
  explicit ElementReader(int64_t limit) : limit(limit) {}

  /// The element at `index`, where each key of `region` equals its value. That
  /// is how a caller says which symbol is the greater.
  Interval read(Value tensor, graph::Index index, DenseMap<Size, Size> region);

private:
  Element at(Value tensor, graph::Index index);
  Element compute(Operation *op, const graph::Index &index);
  Element unary(graph::UnaryOp op, Element input) const;
  Element binary(graph::BinaryOp op, Element lhs, Element rhs) const;
  Element compare(graph::Predicate predicate, Element lhs, Element rhs) const;
  Element select(graph::SelectOp op, const graph::Index &index);
  Element concat(graph::ConcatOp op, graph::Index index);
  Element gather(graph::GatherOp op, const graph::Index &index);
  Element ofSize(Size size) const;
  Size withinRegion(Size size) const;
  Size anyIndexBelow(Size extent);

  int64_t limit;
  int64_t indexCount = 0;
  DenseMap<Size, Size> region;
  DenseMap<std::pair<Value, ArrayAttr>, Element> known;
  DenseMap<Value, Table> tables;
};

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_ELEMENTREADER_H
