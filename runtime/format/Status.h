// Errors as values: `Error`, `Status` and `Result<T>`.

#ifndef RADDLE_RUNTIME_FORMAT_STATUS_H
#define RADDLE_RUNTIME_FORMAT_STATUS_H

#include <cerrno>
#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>
#include <variant>

namespace raddle {

/// What went wrong. Callers branch on this, never on the text.
enum class Code {
  InvalidArgument, ///< The caller's input is at fault.
  Corrupt,         ///< A file is not what it claims to be.
  Unsupported,     ///< Valid, but not on this machine or in this version.
  Io,
  OutOfMemory,
  PeerLost, ///< Another process died or missed a deadline.
  Interrupted,
  Internal,
};

/// Joins the pieces as a stream would print them.
template <typename... Pieces> std::string joinText(const Pieces &...pieces) {
  std::ostringstream text;
  (text << ... << pieces);
  return text.str();
}

class [[nodiscard]] Error {
public:
  template <typename... Pieces>
  explicit Error(Code code, const Pieces &...pieces)
      : errorCode(code), text(joinText(pieces...)) {}

  /// Describes a failed system call: the pieces, then what `errno` says.
  template <typename... Pieces>
  static Error fromErrno(const Pieces &...pieces) {
    int number = errno;
    return Error(number == ENOMEM ? Code::OutOfMemory : Code::Io, pieces...,
                 ": ", std::generic_category().message(number));
  }

  Code code() const { return errorCode; }
  const std::string &message() const { return text; }
  /// The rank that is thought to have caused the error.
  std::optional<int> suspect() const { return suspectRank; }

  Error blame(int rank) const {
    Error blamed = *this;
    blamed.suspectRank = rank;
    return blamed;
  }

  /// The same error, with the pieces and a colon before its message.
  template <typename... Pieces> Error within(const Pieces &...pieces) const {
    Error outer = *this;
    outer.text = joinText(pieces..., ": ", text);
    return outer;
  }

private:
  Code errorCode;
  std::string text;
  std::optional<int> suspectRank;
};

/// Success, or an error.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : failure(std::move(error)) {}

  bool ok() const { return !failure; }
  const Error &error() const { return failure.value(); }

private:
  std::optional<Error> failure;
};

/// A value, or the error that stands in its place.
template <typename T> class [[nodiscard]] Result {
public:
  template <std::convertible_to<T> U = T>
  Result(U &&value) : state(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(Error error) : state(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state.index() == 0; }
  const Error &error() const { return std::get<1>(state); }

  T &operator*() & { return std::get<0>(state); }
  const T &operator*() const & { return std::get<0>(state); }
  T &&operator*() && { return std::get<0>(std::move(state)); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }

private:
  std::variant<T, Error> state;
};

} // namespace raddle

/// Returns the error of a `Status` or `Result`, if it holds one.
#define RADDLE_TRY(...)                                                        \
  do {                                                                         \
    if (auto raddleOutcome = (__VA_ARGS__); !raddleOutcome.ok())               \
      return raddleOutcome.error();                                            \
  } while (false)

/// Moves the value of a `Result` into `target`, which may be a declaration, or
/// returns its error.
#define RADDLE_ASSIGN(target, ...)                                             \
  RADDLE_ASSIGN_VIA(RADDLE_PASTE(raddleResult, __LINE__), target, __VA_ARGS__)
#define RADDLE_ASSIGN_VIA(result, target, ...)                                 \
  auto result = (__VA_ARGS__);                                                 \
  if (!result.ok())                                                            \
    return result.error();                                                     \
  target = *std::move(result)
#define RADDLE_PASTE(a, b) RADDLE_PASTE_EXPANDED(a, b)
#define RADDLE_PASTE_EXPANDED(a, b) a##b

#endif // RADDLE_RUNTIME_FORMAT_STATUS_H
