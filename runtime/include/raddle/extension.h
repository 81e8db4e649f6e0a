// Writes a plug-in in C++17, with the names that a PyTorch extension uses. It
// is all headers, and links nothing. docs/migration.md describes it.
//
//   RADDLE_LIBRARY(my_ops, m) {
//     m.def("scale(Tensor x, float by=2.0) -> Tensor");
//     m.signature("scale", "... -> ...");
//   }
//   RADDLE_LIBRARY_IMPL(my_ops, CPU, m) { m.impl("scale", &scale); }

#ifndef RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_H
#define RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_H

#include "extension/calls.h"

#include <iostream>
#include <map>

// NOLINTBEGIN(readability-identifier-naming): these are PyTorch's names.
namespace raddle::ext {

namespace detail {
struct Operator {
  optional<std::string> schema, signature, gradient;
  Kernel cpu, cuda, anywhere;
};

RADDLE_PRIVATE inline std::map<std::string, Operator> &operators() {
  static std::map<std::string, Operator> byName;
  return byName;
}

inline std::vector<raddle_operator> describeOperators() {
  auto text = [](const optional<std::string> &given) {
    return given ? given->c_str() : nullptr;
  };
  auto function = [](Kernel &own, Kernel &otherwise) {
    Kernel &chosen = own ? own : otherwise;
    return raddle_function{chosen ? runKernel : nullptr, &chosen};
  };
  std::vector<raddle_operator> table;
  for (auto &[name, entry] : operators())
    table.push_back({name.c_str(), text(entry.schema), text(entry.signature),
                     text(entry.gradient), function(entry.cpu, entry.anywhere),
                     function(entry.cuda, entry.anywhere)});
  return table;
}

RADDLE_PRIVATE inline const raddle_plugin &describePlugin() {
  static const std::vector<raddle_operator> table = describeOperators();
  static const raddle_plugin plugin{RADDLE_PLUGIN_VERSION, table.data(),
                                    table.size()};
  return plugin;
}
} // namespace detail

// pybind11's annotations, which mean nothing here.
struct arg {
  explicit arg(const char *) {}
  template <class Default> arg &operator=(const Default &) { return *this; }
};
struct gil_scoped_release {};
template <class> struct call_guard {};

/// Declares the operators of one namespace.
class Library {
public:
  /// Functions for a `key` of PyTorch's other than a device, such as Meta, are
  /// dropped.
  Library(std::string space, std::string key)
      : space(std::move(space)), key(std::move(key)) {}

  /// Such as "scale(Tensor x, float by=2.0) -> Tensor", or just a name.
  Library &def(const std::string &schema) {
    size_t arguments = schema.find('(');
    detail::Operator &entry = find(schema.substr(0, arguments));
    if (arguments != std::string::npos)
      entry.schema = schema.substr(arguments);
    return *this;
  }
  /// With a function for every device.
  template <class Function, class... Notes>
  Library &def(const std::string &schema, Function function, const Notes &...) {
    return def(schema).impl(schema.substr(0, schema.find('(')), function);
  }

  template <class Function>
  Library &impl(const std::string &name, Function function) {
    return add(name, key, detail::kernelOf(std::function(function)));
  }
  template <class Function>
  Library &impl(const std::string &name, DeviceType device, Function function) {
    return add(name, device == kCPU ? "CPU" : "CUDA",
               detail::kernelOf(std::function(function)));
  }

  /// See `raddle_operator` for these two.
  Library &signature(const std::string &name, const std::string &text) {
    find(name).signature = text;
    return *this;
  }
  Library &gradient(const std::string &name, const std::string &backward) {
    find(name).gradient = qualify(backward);
    return *this;
  }

  // These describe the Python side, which a plan does not have.
  void set_python_module(const char *) {}
  std::string &doc() { return description; }

private:
  std::string qualify(std::string name) const {
    name.erase(std::remove(name.begin(), name.end(), ' '), name.end());
    return name.find("::") == std::string::npos ? space + "::" + name : name;
  }
  detail::Operator &find(const std::string &name) const {
    return detail::operators()[qualify(name)];
  }
  Library &add(const std::string &name, const std::string &where,
               detail::Kernel kernel) {
    if (where == "CPU" || where == "CUDA")
      (where == "CPU" ? find(name).cpu : find(name).cuda) = std::move(kernel);
    else if (where.rfind("Composite", 0) == 0 || where == "CatchAll")
      find(name).anywhere = std::move(kernel);
    return *this;
  }

  std::string space, key, description;
};
using module = Library;
using module_ = Library;

} // namespace raddle::ext
// NOLINTEND(readability-identifier-naming)

extern "C" __attribute__((used)) inline const raddle_plugin *
raddle_describe_plugin() {
  return &raddle::ext::detail::describePlugin();
}

// NOLINTBEGIN(bugprone-macro-parentheses): `m` is declared.
#define RADDLE_REGISTER_AS(space, key, m, number)                              \
  static void raddleDeclare##number(::raddle::ext::Library &);                 \
  [[maybe_unused]] static const bool raddleDeclared##number = [] {             \
    ::raddle::ext::Library library(#space, #key);                              \
    raddleDeclare##number(library);                                            \
    return true;                                                               \
  }();                                                                         \
  void raddleDeclare##number(::raddle::ext::Library &m)
// NOLINTEND(bugprone-macro-parentheses)
#define RADDLE_REGISTER(space, key, m, number)                                 \
  RADDLE_REGISTER_AS(space, key, m, number)

/// A namespace may have any number of these blocks, in any files.
#define RADDLE_LIBRARY(space, m)                                               \
  RADDLE_REGISTER(space, CatchAll, m, __COUNTER__)
#define RADDLE_LIBRARY_IMPL(space, key, m)                                     \
  RADDLE_REGISTER(space, key, m, __COUNTER__)

#endif // RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_H
