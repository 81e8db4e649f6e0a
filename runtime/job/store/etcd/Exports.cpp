// The one symbol that the plug-in exports.

#include "runtime/job/store/EtcdPlugin.h"
#include "runtime/job/store/etcd/EtcdStore.h"

#include <array>
#include <iomanip>
#include <openssl/evp.h>

namespace raddle::runtime {

static Result<std::string> sign(const std::string &token,
                                const std::string &message) {
  std::array<unsigned char, 32> digest;
  if (!EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, token.data(),
                 token.size(),
                 reinterpret_cast<const unsigned char *>(message.data()),
                 message.size(), digest.data(), digest.size(), nullptr))
    return Error(Code::Unsupported, "OpenSSL cannot compute HMAC-SHA256");
  std::ostringstream text;
  for (int byte : digest)
    text << std::hex << std::setw(2) << std::setfill('0') << byte;
  return text.str();
}

extern "C" [[gnu::visibility("default")]] const EtcdPlugin raddleEtcdPlugin = {
    RADDLE_VERSION, etcd::createStore, sign};

} // namespace raddle::runtime
