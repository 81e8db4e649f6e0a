// Spells each call of the store as one etcd request. The gateway writes bytes
// in base 64 and integers as text, and leaves out fields that are 0 or false.

#include "runtime/job/store/etcd/EtcdStore.h"

#include "runtime/job/store/etcd/Gateway.h"

#include <openssl/evp.h>

namespace raddle::runtime::etcd {

static unsigned char *bytesOf(std::string &text) {
  return reinterpret_cast<unsigned char *>(text.data());
}

static std::string encode(std::string bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(bytesOf(text), bytesOf(bytes), bytes.size());
  return text;
}

static std::string decode(std::string text) {
  std::string bytes(text.size(), '\0');
  int count = EVP_DecodeBlock(bytesOf(bytes), bytesOf(text), text.size());
  // OpenSSL counts the padding. A negative count throws `std::length_error`.
  bytes.resize(count - text.ends_with("=") - text.ends_with("=="));
  return bytes;
}

static int64_t integerAt(const Json &object, const char *name) {
  return std::stoll(object.value(name, "0"));
}

static std::vector<Store::Entry> entriesOf(const Json &range) {
  std::vector<Store::Entry> entries;
  for (const Json &pair : range.value("kvs", Json::array()))
    entries.push_back({decode(pair.at("key")), decode(pair.value("value", "")),
                       integerAt(pair, "create_revision")});
  return entries;
}

/// The first key after all that begin with `prefix`. To etcd, a zero byte is
/// the end of all keys.
static std::string endOf(std::string prefix) {
  prefix.erase(prefix.find_last_not_of('\xff') + 1);
  if (prefix.empty())
    return {'\0'};
  ++prefix.back();
  return prefix;
}

/// A transaction that writes `key` only if `fence` has its revision. A key that
/// does not exist has revision 0.
static Json guardedPut(const Store::Entry &fence, const std::string &key,
                       const std::string &value, Store::Lease lease) {
  Json guard = {{"key", encode(fence.key)},
                {"target", "CREATE"},
                {"result", "EQUAL"},
                {"create_revision", std::to_string(fence.revision)}};
  Json put;
  put["request_put"] = {{"key", encode(key)},
                        {"value", encode(value)},
                        {"lease", std::to_string(lease)}};
  return {{"compare", Json::array({guard})}, {"success", Json::array({put})}};
}

namespace {

class EtcdStore final : public Store {
public:
  explicit EtcdStore(const EtcdOptions &options) : gateway(options) {}

  Result<Lease> grant(std::chrono::seconds lifetime) override {
    return call<Lease>("lease/grant",
                       {{"TTL", std::to_string(lifetime.count())}},
                       [](const Json &answer) {
                         return std::stoll(answer.at("ID").get<std::string>());
                       });
  }

  Result<bool> renew(Lease lease) override {
    return call<bool>("lease/keepalive", {{"ID", std::to_string(lease)}},
                      [](const Json &answer) {
                        return !answer.is_null() &&
                               integerAt(answer, "TTL") > 0;
                      });
  }

  Status revoke(Lease lease) override {
    RADDLE_TRY(call<bool>("lease/revoke", {{"ID", std::to_string(lease)}},
                          [](const Json &) { return true; }));
    return {};
  }

  Result<std::vector<Entry>> list(const std::string &prefix) override {
    std::string first = prefix.empty() ? std::string{'\0'} : prefix;
    return call<std::vector<Entry>>(
        "kv/range",
        {{"key", encode(first)}, {"range_end", encode(endOf(prefix))}},
        entriesOf);
  }

  Result<std::optional<Entry>> create(const std::string &key,
                                      const std::string &value,
                                      Lease lease) override {
    Json request = guardedPut({.key = key}, key, value, lease);
    request["failure"][0]["request_range"]["key"] = encode(key);
    return call<std::optional<Entry>>(
        "kv/txn", request, [&](const Json &answer) -> std::optional<Entry> {
          if (answer.is_null())
            return std::nullopt;
          if (answer.value("succeeded", false))
            return Entry{key, value,
                         integerAt(answer.at("header"), "revision")};
          return entriesOf(answer.at("responses").at(0).at("response_range"))
              .at(0);
        });
  }

  Result<bool> putIf(const Entry &fence, const std::string &key,
                     const std::string &value) override {
    if (fence.revision == 0)
      return false;
    return call<bool>(
        "kv/txn", guardedPut(fence, key, value, /*lease=*/0),
        [](const Json &answer) { return answer.value("succeeded", false); });
  }

private:
  /// Gives what `read` makes of the answer. It may throw on a malformed one.
  template <typename T, typename Read>
  Result<T> call(const char *method, const Json &request, Read read) {
    try {
      RADDLE_ASSIGN(Json answer, gateway.call(method, request));
      return T(read(answer));
    } catch (const std::exception &) {
      return Error(Code::Corrupt, "the answer to /v3/", method,
                   " is not what etcd 3.4 or newer gives");
    }
  }

  Gateway gateway;
};

} // namespace

Result<std::unique_ptr<Store>> createStore(const EtcdOptions &options) {
  RADDLE_TRY(Https::prepare(options));
  if (options.user.empty() || options.password.empty())
    return Error(Code::InvalidArgument, "etcd needs a user and a password; ",
                 "set RADDLE_ETCD_USER and RADDLE_ETCD_PASSWORD");
  return std::make_unique<EtcdStore>(options);
}

} // namespace raddle::runtime::etcd
