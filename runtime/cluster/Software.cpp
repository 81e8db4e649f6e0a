// Reads the description of a training stack.

#include "runtime/cluster/Software.h"

#include <ranges>
#include <vector>

namespace raddle::cluster {

namespace {

struct Property {
  std::string_view name;
  /// In the order of the enumeration.
  std::vector<std::string_view> values;
  void (*set)(Software &software, size_t value);
};

template <auto member> void setMember(Software &software, size_t value) {
  software.*member = std::remove_cvref_t<decltype(software.*member)>(value);
}

} // namespace

static Status applySetting(std::string_view setting, Software &software) {
  static const Property kProperties[] = {
      {"attention",
       {"fused", "early-fused", "stored", "recomputed"},
       setMember<&Software::attention>},
      {"kernels", {"compiled", "eager"}, setMember<&Software::kernels>},
      {"overlap", {"none", "data", "all"}, setMember<&Software::overlap>},
      {"gradients", {"f32", "half"}, setMember<&Software::gradients>},
      {"selective", {"every", "alternate"}, setMember<&Software::selective>},
      {"context", {"contiguous", "balanced"}, setMember<&Software::context>},
      {"transfers", {"whole", "scattered"}, setMember<&Software::transfers>},
  };
  std::string choices;
  for (const Property &property : kProperties) {
    choices += joinText(choices.empty() ? "" : ", ", property.name);
    for (size_t value = 0; value < property.values.size(); ++value) {
      choices += joinText(value == 0 ? '=' : '|', property.values[value]);
      if (setting != joinText(property.name, '=', property.values[value]))
        continue;
      property.set(software, value);
      return {};
    }
  }
  return Error(Code::InvalidArgument, "'", setting,
               "' is not a property of a stack; they are ", choices);
}

Result<Software> parseSoftware(std::string_view text, Software software) {
  for (auto setting : std::views::split(text, ','))
    RADDLE_TRY(applySetting({setting.begin(), setting.end()}, software));
  return software;
}

} // namespace raddle::cluster
