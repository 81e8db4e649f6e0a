// Cuts a box into slabs, dimension by dimension, until each is in one tile.

#include "runtime/checkpoint/Tiling.h"

#include <algorithm>
#include <map>

namespace raddle::checkpoint {

using format::Recipe;
using Tiles = std::vector<const Tile *>;

static int64_t endOf(const Box &box, size_t dim) {
  return box.start[dim] + box.shape[dim];
}

static Recipe crop(const Tile &tile, const Box &box) {
  Recipe part = tile.elements;
  for (int64_t dim = 0; dim < std::ssize(box.shape); ++dim)
    if (box.shape[dim] != tile.box.shape[dim])
      part = part.slice(dim, box.start[dim] - tile.box.start[dim], 1,
                        box.shape[dim]);
  return part;
}

/// Each of `tiles` spans the whole of `box` along the dimensions before `dim`.
static Result<Recipe> join(const Tiles &tiles, const Box &box, size_t dim,
                           format::ElementType type) {
  if (dim == box.shape.size()) {
    if (tiles.size() != 1)
      return Error(Code::Corrupt, "element ", format::printShape(box.start),
                   " is in ", tiles.size(), " pieces instead of one");
    return crop(*tiles.front(), box).cast(type);
  }

  auto clip = [&](int64_t index) {
    return std::clamp(index, box.start[dim], endOf(box, dim));
  };
  std::map<int64_t, Tiles> slabsByStart = {{box.start[dim], {}},
                                           {endOf(box, dim), {}}};
  for (const Tile *tile : tiles) {
    slabsByStart.try_emplace(clip(tile->box.start[dim]));
    slabsByStart.try_emplace(clip(endOf(tile->box, dim)));
  }
  for (const Tile *tile : tiles)
    for (auto slab = slabsByStart.find(clip(tile->box.start[dim]));
         slab->first < clip(endOf(tile->box, dim)); ++slab)
      slab->second.push_back(tile);

  std::vector<Recipe> parts;
  for (auto slab = slabsByStart.begin(); slab->first < endOf(box, dim);
       ++slab) {
    Box part = box;
    part.start[dim] = slab->first;
    part.shape[dim] = std::next(slab)->first - slab->first;
    RADDLE_ASSIGN(Recipe elements, join(slab->second, part, dim + 1, type));
    parts.push_back(std::move(elements));
  }
  if (parts.size() == 1)
    return parts.front();
  return Recipe::concat(std::move(parts), static_cast<int64_t>(dim));
}

Result<Recipe> assemble(std::span<const Tile> tiles, const Box &box,
                        format::ElementType type) {
  if (box.isEmpty())
    return Recipe::bytes({}, type, box.shape);
  Tiles overlapping;
  for (const Tile &tile : tiles)
    if (tile.box.overlaps(box))
      overlapping.push_back(&tile);
  return join(overlapping, box, 0, type);
}

} // namespace raddle::checkpoint
