// Drives libcurl, and tells a lost server from TLS that is set up wrongly.

#include "runtime/job/store/etcd/Https.h"

#include <regex>
#include <unistd.h>

namespace raddle::runtime::etcd {

static Status checkEndpoint(const std::string &endpoint) {
  RADDLE_TRY(checkHasNoCredentials(endpoint));
  static const std::regex form(
      R"(https://([\w.-]{1,253}|\[[\da-fA-F:.]{2,45}\]):(\d{1,5})/?)");
  std::smatch parts;
  if (!std::regex_match(endpoint, parts, form) || std::stoi(parts[2]) > 65535)
    return Error(Code::InvalidArgument, "the etcd endpoint '", endpoint,
                 "' is not of the form https://HOST:PORT",
                 endpoint.starts_with("http:") ? "; TLS is required" : "");
  return {};
}

Status Https::prepare(const EtcdOptions &options) {
  if (options.endpoints.empty())
    return Error(Code::InvalidArgument, "no etcd endpoint is given");
  for (const std::string &endpoint : options.endpoints)
    RADDLE_TRY(checkEndpoint(endpoint));
  if (options.certificatePath.empty() != options.keyPath.empty())
    return Error(Code::InvalidArgument,
                 "--etcd-cert and --etcd-key must be given together");
  for (const std::string &path :
       {options.authorityPath, options.certificatePath, options.keyPath})
    if (!path.empty() && access(path.c_str(), R_OK) != 0)
      return Error::fromErrno("cannot read ", path);

  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK)
    return Error(Code::Unsupported,
                 "cannot start curl: ", curl_easy_strerror(started));
  return {};
}

static size_t appendToBody(char *bytes, size_t, size_t count, void *body) {
  static_cast<std::string *>(body)->append(bytes, count);
  return count;
}

/// Never 0, which to curl is no limit.
static long millisecondsUntil(Https::Clock::time_point deadline) {
  auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline -
                                                           Https::Clock::now());
  return std::max<long>(left.count(), 1);
}

static Error explain(CURLcode code, std::string detail) {
  if (detail.empty())
    detail = curl_easy_strerror(code);
  // curl gives a refused handshake the same codes as a broken connection.
  auto says = [&](const char *words) {
    return detail.find(words) != std::string::npos;
  };
  const char *remedy = nullptr;
  if (code == CURLE_PEER_FAILED_VERIFICATION ||
      code == CURLE_SSL_CACERT_BADFILE)
    remedy = "give --etcd-ca the authority that signed etcd's certificate, "
             "which must name the endpoint's host";
  else if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CLIENTCERT ||
           code == CURLE_BAD_FUNCTION_ARGUMENT ||
           (says("alert") && (says("certificate") || says("unknown ca"))))
    remedy = "give --etcd-cert and --etcd-key a certificate that etcd trusts "
             "and its unencrypted key, both in PEM";
  else if (says("wrong version number"))
    remedy = "start etcd with --cert-file, --key-file and an https:// URL";
  if (remedy)
    return Error(Code::InvalidArgument, "TLS failed (", detail, "); ", remedy);
  return Error(Code::PeerLost, detail);
}

Https::Handle Https::takeHandle() {
  std::lock_guard lock(mutex);
  if (idleHandles.empty())
    return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idleHandles.back());
  idleHandles.pop_back();
  return handle;
}

Status Https::configure(CURL *handle) const {
  bool isAccepted = true;
  auto set = [&](CURLoption option, auto value) {
    isAccepted &= curl_easy_setopt(handle, option, value) == CURLE_OK;
  };
  set(CURLOPT_PROTOCOLS_STR, "https");
  set(CURLOPT_PROXY, "");
  set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_SSL_VERIFYPEER, 1L);
  set(CURLOPT_SSL_VERIFYHOST, 2L);
  // A request that times out then closes its connection, which may be dead.
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_NOSIGNAL, 1L);
  // A name look-up that hangs is abandoned at the deadline.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_WRITEFUNCTION, appendToBody);
  if (!options.authorityPath.empty()) {
    set(CURLOPT_CAINFO, options.authorityPath.c_str());
    set(CURLOPT_CAPATH, static_cast<const char *>(nullptr));
  }
  if (!options.certificatePath.empty()) {
    set(CURLOPT_SSLCERT, options.certificatePath.c_str());
    set(CURLOPT_SSLKEY, options.keyPath.c_str());
    // Otherwise OpenSSL asks the terminal for an encrypted key's password.
    set(CURLOPT_KEYPASSWD, "");
  }
  if (!isAccepted)
    return Error(Code::Unsupported, curl_version(), " lacks an option that ",
                 "Raddle needs; install curl 7.87 or newer, with OpenSSL");
  return {};
}

Result<Https::Response> Https::post(const Request &request) {
  Handle handle = takeHandle();
  CURL *curl = handle.get();
  RADDLE_TRY(configure(curl));

  curl_slist *headers = nullptr;
  for (const std::string &header : request.headers)
    headers = curl_slist_append(headers, header.c_str());
  Response response;
  char detail[CURL_ERROR_SIZE] = "";
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS,
                   millisecondsUntil(request.connectDeadline));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                   millisecondsUntil(request.deadline));
  CURLcode code = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  // This keeps the connections, and forgets every pointer into this frame.
  curl_easy_reset(curl);
  curl_slist_free_all(headers);

  std::lock_guard lock(mutex);
  idleHandles.push_back(std::move(handle));
  if (code != CURLE_OK)
    return explain(code, detail);
  return response;
}

} // namespace raddle::runtime::etcd
