// Lists the units of each measure, and converts from and to them.

#include "runtime/cluster/Quantity.h"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <vector>

namespace raddle::cluster {

namespace {

struct Unit {
  std::string name;
  double factor;
};

struct Units {
  const char *example;
  /// In ascending order.
  std::vector<Unit> printed;
  std::vector<Unit> others;
};

constexpr double kHoursInYear = 8766;
/// Far beyond any machine, and far from overflowing the cost model.
constexpr double kLeast = 1e-15, kMost = 1e24;

/// "B", "kB", "MB" and so on, for each of `bases`.
std::vector<Unit> withPrefixes(const std::vector<Unit> &bases,
                               bool isBinary = false) {
  std::vector<Unit> units = bases;
  for (auto [name, factor] : bases)
    for (char prefix : {isBinary ? 'K' : 'k', 'M', 'G', 'T', 'P'})
      units.push_back({joinText(prefix, isBinary ? "i" : "", name),
                       factor *= isBinary ? 1024 : 1000});
  return units;
}

Units unitsOf(Measure measure) {
  switch (measure) {
  case Measure::Number:
    return {"128", {{"", 1}}};
  case Measure::Share:
    return {"80%", {{"%", 0.01}}, {{"", 1}}};
  case Measure::Bytes:
    return {"80 GiB", withPrefixes({{"B", 1}}, /*isBinary=*/true),
            withPrefixes({{"B", 1}})};
  case Measure::BytesPerSecond: {
    std::vector<Unit> others = withPrefixes(
        {{"Bps", 1}, {"b/s", 0.125}, {"bps", 0.125}, {"bit/s", 0.125}});
    std::ranges::move(
        withPrefixes({{"B/s", 1}, {"b/s", 0.125}}, /*isBinary=*/true),
        std::back_inserter(others));
    return {"450 GB/s or 400 Gb/s", withPrefixes({{"B/s", 1}}), others};
  }
  case Measure::FlopsPerSecond:
    return {"989 TFLOP/s", withPrefixes({{"FLOP/s", 1}}),
            withPrefixes({{"FLOPS", 1}})};
  case Measure::Seconds:
    return {"20 us",
            {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}},
            {{"\u00b5s", 1e-6},
             {"\u03bcs", 1e-6},
             {"min", 60},
             {"h", 3600},
             {"day", 86400},
             {"days", 86400}}};
  case Measure::Watts:
    return {"700 W", {{"W", 1}, {"kW", 1000}}};
  case Measure::PricePerHour:
  case Measure::FailuresPerHour:
    return {measure == Measure::PricePerHour ? "2.50/h" : "0.17/year",
            {{"/h", 1}},
            {{"/hr", 1},
             {"/hour", 1},
             {"/day", 1 / 24.0},
             {"/month", 12 / kHoursInYear},
             {"/year", 1 / kHoursInYear}}};
  }
  return {};
}

/// Without the spaces, of which a document's may be non-breaking ones.
std::string removeSpaces(std::string text) {
  for (std::string_view space : {" ", "\t", "\u00a0", "\u202f"})
    for (size_t at = 0; (at = text.find(space, at)) != text.npos;)
      text.erase(at, space.size());
  return text;
}

Result<double> findFactor(const std::string &name, Measure measure) {
  auto [example, units, others] = unitsOf(measure);
  units.insert(units.end(), others.begin(), others.end());
  if (auto exact = std::ranges::find(units, name, &Unit::name);
      exact != units.end())
    return exact->factor;
  if (name.empty())
    return Error(Code::InvalidArgument, "needs a unit, as in ", example);

  std::erase_if(units, [&](const Unit &unit) {
    return toLowerCase(unit.name) != toLowerCase(name);
  });
  if (units.empty())
    return Error(Code::InvalidArgument, "is not of the form ", example);
  if (measure == Measure::Bytes && name.ends_with('b'))
    return Error(Code::InvalidArgument, "is in bits; for bytes, write ",
                 units[0].name);
  if (units.front().factor != units.back().factor)
    return Error(Code::InvalidArgument, "could be in bytes or in bits; write ",
                 units.front().name, " or ", units.back().name);
  return units[0].factor;
}

} // namespace

Result<double> parseQuantity(std::string_view text, Measure measure) {
  auto refuse = [&](const auto &...cause) {
    return Error(Code::InvalidArgument, "'", text, "' ", cause...);
  };
  if (text.find(',') != text.npos)
    return refuse("has a comma; write a decimal point as '.', and thousands "
                  "with no separator");
  bool hasSign = measure == Measure::PricePerHour && text.starts_with('$');
  const char *end = text.data() + text.size();
  double number = 0;
  auto [stop, error] = std::from_chars(text.data() + hasSign, end, number);
  if (error != std::errc())
    return refuse("is not of the form ", unitsOf(measure).example);
  Result<double> factor = findFactor(removeSpaces({stop, end}), measure);
  if (!factor.ok())
    return refuse(factor.error().message());

  double value = number * *factor;
  if (measure == Measure::Share && value > 1)
    return refuse("is more than the whole; write a share as 80% or 0.8");
  if (value != 0 && !(value >= kLeast && value <= kMost))
    return refuse(value < 0 ? "is negative" : "is out of range");
  return value;
}

std::string printQuantity(double value, Measure measure) {
  std::vector<Unit> units = unitsOf(measure).printed;
  auto unit = std::ranges::upper_bound(units.begin() + 1, units.end(), value,
                                       {}, &Unit::factor);
  const auto &[name, factor] = *--unit;
  bool isSpaced = !name.empty() && name != "%" && name[0] != '/';
  return joinText(std::setprecision(4), value / factor, isSpaced ? " " : "",
                  name);
}

std::string toLowerCase(std::string_view text) {
  std::string lower(text);
  for (char &letter : lower)
    if (letter >= 'A' && letter <= 'Z')
      letter += 'a' - 'A';
  return lower;
}

} // namespace raddle::cluster
