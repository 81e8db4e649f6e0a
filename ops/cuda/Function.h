// A function of one of NVIDIA's libraries, found at run time.

#ifndef RADDLE_OPS_CUDA_FUNCTION_H
#define RADDLE_OPS_CUDA_FUNCTION_H

#include "ops/cuda/Libraries.h"

namespace raddle::ops {

template <typename Library, typename Signature> struct Function;

/// `Library` has a `check` that turns its codes into a `Status`, and for `load`
/// a file name `kFile`.
template <typename Library, typename Returned, typename... Arguments>
struct Function<Library, Returned(Arguments...)> {
  Status load(const FunctionFinder &find) {
    RADDLE_ASSIGN(void *address, find(Library::kFile, name));
    raw = reinterpret_cast<decltype(raw)>(address);
    return {};
  }

  Status operator()(Arguments... arguments) const {
    return library->check(raw(arguments...), name);
  }

  const Library *library;
  const char *name;
  Returned (*raw)(Arguments...) = nullptr;
};

} // namespace raddle::ops

/// For lists of functions: a member of `Library`, and the call that loads it.
#define RADDLE_DECLARE_FUNCTION(name)                                          \
  Function<Library, decltype(::name)> name = {this, #name};
#define RADDLE_LOAD_FUNCTION(name) RADDLE_TRY(library->name.load(find));

#endif // RADDLE_OPS_CUDA_FUNCTION_H
