// Tests weight recipes against element-by-element definitions.

#include "runtime/format/Recipe.h"
#include "runtime/format/OutputFile.h"
#include "test/unit/runtime/Fixture.h"

#include <cmath>
#include <numeric>
#include <random>

namespace raddle::test {
namespace {
using namespace format;
using Index = std::vector<int64_t>;

Result<std::vector<std::byte>> collect(const Recipe &recipe) {
  std::vector<std::byte> bytes;
  RADDLE_TRY(recipe.stream([&](std::span<const std::byte> piece) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
    return Status();
  }));
  return bytes;
}

template <typename T> std::vector<T> execute(const Recipe &recipe) {
  return valuesOf<T>(take(collect(recipe)));
}

template <typename T>
Recipe vectorOf(ElementType type, const std::vector<T> &values) {
  return Recipe::bytes(bytesOf(values), type, {std::ssize(values)});
}

int64_t product(const Shape &shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

/// Applies random operations to a recipe, and their definitions to its values.
class RandomChain {
public:
  explicit RandomChain(unsigned seed)
      : random(seed), values(60), recipe(vectorOf(I32, values)) {
    std::iota(values.begin(), values.end(), 1);
    recipe = vectorOf(I32, values);
    reshape();
  }

  void step() {
    std::array operations = {&RandomChain::reshape, &RandomChain::transpose,
                             &RandomChain::slice,   &RandomChain::broadcast,
                             &RandomChain::concat,  &RandomChain::cast};
    (this->*operations[below(operations.size())])();
  }

  std::mt19937 random;
  std::vector<int32_t> values;
  Recipe recipe;

private:
  int64_t below(size_t limit) { return static_cast<int64_t>(random() % limit); }

  int32_t at(const Index &index) const {
    return values[std::inner_product(index.begin(), index.end(),
                                     denseStrides(recipe.shape()).begin(),
                                     int64_t{0})];
  }

  void become(const Recipe &next,
              const std::function<int32_t(Index)> &element) {
    std::vector<int32_t> result;
    Index strides = denseStrides(next.shape());
    for (int64_t flat = 0; flat < product(next.shape()); ++flat) {
      Index index;
      for (size_t dim = 0; dim < strides.size(); ++dim)
        index.push_back(flat / strides[dim] % next.shape()[dim]);
      result.push_back(element(index));
    }
    values = result;
    recipe = next;
  }

  void reshape() {
    Shape shape;
    int64_t left = std::ssize(values);
    for (int attempt = 0; attempt < 4; ++attempt) {
      if (int64_t factor = 1 + below(6); left % factor == 0) {
        shape.push_back(factor);
        left /= factor;
      }
    }
    shape.push_back(left);
    recipe = recipe.reshape(shape);
  }

  void transpose() {
    Index order(recipe.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    become(recipe.transpose(order), [&](const Index &index) {
      Index source(index.size());
      for (size_t dim = 0; dim < index.size(); ++dim)
        source[order[dim]] = index[dim];
      return at(source);
    });
  }

  void slice() {
    int64_t dim = below(recipe.shape().size());
    int64_t size = recipe.shape()[dim];
    int64_t start = below(size);
    int64_t step = std::array{-2, -1, 1, 2}[below(4)];
    int64_t extent = 1 + (step > 0 ? size - 1 - start : start) / std::abs(step);
    become(recipe.slice(dim, start, step, extent), [&](Index index) {
      index[dim] = start + index[dim] * step;
      return at(index);
    });
  }

  void broadcast() {
    Shape shape = recipe.shape();
    std::ranges::replace(shape, 1, 2);
    shape.insert(shape.begin(), 1 + below(2));
    become(recipe.broadcast(shape), [&](Index index) {
      index.erase(index.begin());
      std::ranges::transform(index, recipe.shape(), index.begin(),
                             std::modulus());
      return at(index);
    });
  }

  void concat() {
    int64_t dim = below(recipe.shape().size());
    Shape padShape = recipe.shape();
    padShape[dim] = below(3);
    Recipe pad = vectorOf<int32_t>(I32, {-1}).broadcast(padShape);
    become(Recipe::concat({recipe, pad}, dim), [&](const Index &index) {
      return index[dim] < recipe.shape()[dim] ? at(index) : -1;
    });
  }

  void cast() { recipe = recipe.cast(F64).cast(I32); }
};

class RecipeTest : public FolderTest {
protected:
  /// Writes the numbers from 0, after `padding` bytes.
  std::string writeCounting(size_t count, size_t padding = 0) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), 0);
    writeText(path("w"),
              std::string(padding, 'x') +
                  std::string(reinterpret_cast<char *>(values.data()),
                              count * sizeof(float)));
    return path("w");
  }
};

TEST_F(RecipeTest, RandomChainsMatchTheirDefinitions) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    RandomChain chain(seed);
    for (int step = 0; step < 6; ++step) {
      chain.step();
      ASSERT_EQ(execute<int32_t>(chain.recipe), chain.values)
          << "seed " << seed << ", step " << step;
    }
  }
}

TEST_F(RecipeTest, PacksPaddedPanels) {
  constexpr int64_t kN = 301;
  constexpr int64_t kK = 270;
  Recipe weight =
      Recipe::file(writeCounting(kN * kK), 0, F32, {kN, kK}, {kK, 1})
          .transpose({1, 0});
  Recipe padded =
      Recipe::concat({weight, vectorOf<float>(F32, {0}).broadcast({kK, 3})}, 1);
  std::vector<float> panels =
      execute<float>(padded.reshape({kK, 19, 16}).transpose({1, 0, 2}));
  for (int64_t n = 0; n < kN + 3; ++n)
    for (int64_t k = 0; k < kK; ++k)
      ASSERT_EQ(panels[(n / 16 * kK + k) * 16 + n % 16],
                n < kN ? n * kK + k : 0);
}

TEST_F(RecipeTest, SourcesMayOverlapRepeatAndBeUnaligned) {
  std::string file = writeCounting(4, /*padding=*/3);
  EXPECT_THAT(execute<float>(Recipe::file(file, 3, F32, {2, 3}, {1, 1})),
              ElementsAre(0, 1, 2, 1, 2, 3));
  EXPECT_THAT(execute<float>(Recipe::file(file, 7, F32, {2, 2}, {0, 2})),
              ElementsAre(1, 3, 1, 3));
  EXPECT_THAT(execute<float>(Recipe::file(file, 15, F32, {}, {})),
              ElementsAre(3));
  EXPECT_THAT(
      execute<float>(
          Recipe::file(file, 99, F32, {0, 2}, {2, 1}).reshape({0}).cast(F16)),
      IsEmpty());
}

TEST_F(RecipeTest, SourceMustLieWithinItsFile) {
  std::string file = writeCounting(4);
  for (const Recipe &recipe : {Recipe::file(file, 1, F32, {4}, {1}),
                               Recipe::file(file, 0, F32, {2}, {-1}),
                               Recipe::file(file, 0, F32, {3}, {INT64_MAX}),
                               Recipe::file(file, UINT64_MAX, F32, {}, {})})
    EXPECT_THAT(collect(recipe),
                FailsWith(Code::Corrupt, file + " reaches past the end"));
  EXPECT_THAT(collect(Recipe::file(path("absent"), 0, F32, {}, {})),
              FailsWith(Code::Io, "absent"));
}

TEST_F(RecipeTest, CastsSaturateAndRound) {
  Recipe floats = vectorOf<float>(F32, {-1.9F, 1e30F, -1e30F, NAN, 0});
  EXPECT_THAT(execute<int32_t>(floats.cast(I32)),
              ElementsAre(-1, INT32_MAX, INT32_MIN, 0, 0));
  EXPECT_THAT(execute<uint8_t>(floats.cast(BOOL)), ElementsAre(1, 1, 1, 1, 0));
  EXPECT_THAT(
      execute<float>(vectorOf<int64_t>(I64, {259}).cast(BF16).cast(F32)),
      ElementsAre(260));
}

TEST_F(RecipeTest, LargeViewOfAFileStreamsInPieces) {
  std::vector<int32_t> values(1500 * 1001);
  std::iota(values.begin(), values.end(), 0);
  ASSERT_THAT(writeFile(path("w"), bytesOf(values)), IsOk());
  Recipe recipe = Recipe::file(path("w"), 0, I32, {1500, 1001}, {1001, 1})
                      .transpose({1, 0});

  size_t largestBytes = 0;
  auto measure = [&](std::span<const std::byte> piece) {
    largestBytes = std::max(largestBytes, piece.size());
    return Status();
  };
  ASSERT_THAT(recipe.stream(measure), IsOk());
  EXPECT_LT(largestBytes, bytesOf(values).size() / 2);

  for (int32_t i = 0; i < std::ssize(values); ++i)
    values[i] = i % 1500 * 1001 + i / 1500;
  EXPECT_TRUE(execute<int32_t>(recipe) == values);
}

TEST_F(RecipeTest, MisuseIsReportedWhenStreamed) {
  Recipe four = vectorOf<float>(F32, {0, 1, 2, 3});
  std::pair<Recipe, const char *> cases[] = {
      {four.reshape({3}).cast(F16), "reshape"},
      {four.transpose({1}), "transpose"},
      {four.slice(0, 1, 2, 3), "slice"},
      {four.broadcast({8}), "broadcast"},
      {four.broadcast({INT64_MAX, 4}), "64 bits"},
      {Recipe::concat({four, four.cast(I32)}, 0), "concatenated"},
      {Recipe::bytes({}, F32, {1}), "another size"}};
  for (const auto &[recipe, complaint] : cases)
    EXPECT_THAT(collect(recipe), FailsWith(Code::InvalidArgument, complaint));
}

} // namespace
} // namespace raddle::test
