// Boxes, and the names that pieces have in shards.

#include "runtime/checkpoint/Piece.h"

#include "runtime/format/Status.h"

#include <algorithm>
#include <charconv>

namespace raddle::checkpoint {

using format::Variable;

bool Box::isEmpty() const { return std::ranges::count(shape, 0) != 0; }

bool Box::liesWithin(const format::Shape &tensorShape) const {
  if (start.size() != tensorShape.size() || shape.size() != start.size())
    return false;
  // A rank with no share of a tensor may start past its end.
  bool holdsNothing = isEmpty();
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (start[dim] < 0 || shape[dim] < 0 ||
        (!holdsNothing && shape[dim] > tensorShape[dim] - start[dim]))
      return false;
  return true;
}

bool Box::overlaps(const Box &other) const {
  if (shape.size() != other.shape.size() || isEmpty() || other.isEmpty())
    return false;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (start[dim] >= other.start[dim] + other.shape[dim] ||
        other.start[dim] >= start[dim] + shape[dim])
      return false;
  return true;
}

std::string_view nameOf(Kind kind) {
  switch (kind) {
  case Variable::TENSOR:
    return "tensor";
  case Variable::FIRST_MOMENT:
    return "first_moment";
  case Variable::SECOND_MOMENT:
    return "second_moment";
  default:
    return "";
  }
}

std::string entryNameOf(const Piece &piece, std::string_view tensorName) {
  std::string start;
  for (int64_t index : piece.box.start)
    start += (start.empty() ? "" : ",") + std::to_string(index);
  return joinText(nameOf(piece.kind), "@", start, ":", tensorName);
}

std::optional<EntryName> parseEntryName(std::string_view name) {
  size_t at = name.find('@');
  size_t colon = name.find(':', at);
  if (colon == name.npos)
    return std::nullopt;
  format::Shape start;
  const char *end = name.data() + colon;
  for (const char *next = name.data() + at + 1; next < end;) {
    auto [stop, error] = std::from_chars(next, end, start.emplace_back());
    if (error != std::errc() || (stop != end && *stop != ','))
      return std::nullopt;
    next = stop + 1;
  }
  for (Kind kind :
       {Variable::TENSOR, Variable::FIRST_MOMENT, Variable::SECOND_MOMENT})
    if (name.substr(0, at) == nameOf(kind))
      return EntryName{kind, start, std::string(name.substr(colon + 1))};
  return std::nullopt;
}

} // namespace raddle::checkpoint
