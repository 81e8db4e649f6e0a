// Logs in, fails over, and sorts etcd's errors into passing and lasting ones.

#include "runtime/job/store/etcd/Gateway.h"

namespace raddle::runtime::etcd {
namespace {

/// The gRPC status codes that are told apart here.
enum class Rpc {
  Ok = 0,
  Cancelled = 1,
  Unknown = 2,
  InvalidArgument = 3,
  DeadlineExceeded = 4,
  NotFound = 5,
  PermissionDenied = 7,
  Aborted = 10,
  Internal = 13,
  Unavailable = 14,
  Unauthenticated = 16,
};

} // namespace

/// An etcd that was restored from a backup neither accepts nor refuses a token
/// from its former future, so this many silent calls drop the token.
constexpr int kMaxUnansweredCalls = 3;

struct Gateway::Reply {
  Rpc code = Rpc::Ok;
  std::string message;
  Json body;

  static Reply parse(const Https::Response &response) {
    // A stream's answers come one to a line, each inside "result" or "error".
    std::string line = response.body.substr(0, response.body.find('\n'));
    Json body = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    bool isCutShort = response.status == 200 && line.empty();
    if (!body.is_object())
      return {isCutShort || response.status >= 500 ? Rpc::Unavailable
                                                   : Rpc::InvalidArgument,
              joinText("HTTP status ", response.status, " ", line)};
    if (response.status == 200 && !body.contains("error"))
      return {.body = body.value("result", body)};
    Json error = body["error"].is_object() ? body["error"] : body;
    Rpc code = error.value("grpc_code", error.value("code", Rpc::Unknown));
    return {code == Rpc::Ok ? Rpc::Unknown : code, error.value("message", "")};
  }

  bool says(const std::string &words) const {
    return !words.empty() && message.find(words) != std::string::npos;
  }

  /// A token ends with time, a restart, or any change to users and roles.
  bool wantsNewToken() const {
    return code == Rpc::Unauthenticated || says("revision in header is old") ||
           says("revision of auth store is old") || says("user name is empty");
  }

  bool isPassing() const {
    return code == Rpc::Cancelled || code == Rpc::Unknown ||
           code == Rpc::DeadlineExceeded || code == Rpc::Aborted ||
           code == Rpc::Internal || code == Rpc::Unavailable ||
           says("too many requests") || wantsNewToken();
  }
};

std::string Gateway::readToken() {
  std::lock_guard lock(mutex);
  return token;
}

void Gateway::writeToken(std::string fresh) {
  std::lock_guard lock(mutex);
  token = std::move(fresh);
}

Error Gateway::explain(const Reply &reply,
                       const std::string &credential) const {
  if (reply.says("authentication is not enabled"))
    return Error(Code::InvalidArgument, "authentication is off, and a job ",
                 "needs it; run `etcdctl auth enable`");
  if (reply.says("authentication failed"))
    return Error(Code::InvalidArgument, "the user or the password is wrong; ",
                 "check RADDLE_ETCD_USER and RADDLE_ETCD_PASSWORD");
  if (reply.code == Rpc::PermissionDenied)
    return Error(Code::InvalidArgument, "permission is denied to the user '",
                 options.user, "'; grant its role readwrite on the prefix ",
                 "/raddle/");
  if (reply.says("CommonName"))
    return Error(Code::InvalidArgument, "the gateway refuses a client ",
                 "certificate that has a common name; issue one without");
  // Whatever answered may have echoed the request.
  bool holdsSecret = reply.says(options.password) || reply.says(credential);
  return Error(reply.isPassing() ? Code::PeerLost : Code::Io,
               holdsSecret ? "the request failed"
                           : reply.message.substr(0, 200));
}

Result<Gateway::Reply> Gateway::post(const Attempt &attempt, const char *method,
                                     const Json &request,
                                     const std::string &credential) {
  Https::Request exchange = {
      .url =
          joinText(attempt.endpoint, attempt.endpoint.ends_with('/') ? "" : "/",
                   "v3/", method),
      // A member that is cut off from its leader then refuses at once.
      .headers = {"Content-Type: application/json",
                  "Grpc-Metadata-hasleader: true"},
      .body = request.dump(-1, ' ', false, Json::error_handler_t::replace),
      .connectDeadline = attempt.connectDeadline,
      .deadline = attempt.deadline};
  if (!credential.empty())
    exchange.headers.push_back("Authorization: " + credential);
  RADDLE_ASSIGN(Https::Response response, https.post(exchange));
  return Reply::parse(response);
}

Result<std::string> Gateway::logIn(const Attempt &attempt) {
  Json request = {{"name", options.user}, {"password", options.password}};
  RADDLE_ASSIGN(Reply reply, post(attempt, "auth/authenticate", request, ""));
  if (reply.code != Rpc::Ok)
    return explain(reply, "");
  std::string fresh = reply.body.value("token", "");
  if (fresh.empty() || fresh.find_first_of("\r\n") != std::string::npos)
    return Error(Code::Io, "it gave no usable token; is it etcd?");
  writeToken(fresh);
  return fresh;
}

Result<Json> Gateway::callAt(const Attempt &attempt, const char *method,
                             const Json &request) {
  for (std::string credential = readToken();; credential.clear()) {
    bool isFresh = credential.empty();
    if (isFresh) {
      RADDLE_ASSIGN(credential, logIn(attempt));
    }
    RADDLE_ASSIGN(Reply reply, post(attempt, method, request, credential));
    if (reply.code == Rpc::Ok)
      return std::move(reply.body);
    if (reply.code == Rpc::NotFound && reply.says("lease not found"))
      return Json();
    if (isFresh || !reply.wantsNewToken())
      return explain(reply, credential);
  }
}

Result<Json> Gateway::call(const char *method, const Json &request) {
  using Clock = Https::Clock;
  Clock::time_point deadline = Clock::now() + options.callTimeout;
  size_t count = options.endpoints.size();
  std::string failures;
  std::optional<Code> verdict;
  for (size_t tried = 0, index = preferred; tried < count; ++tried) {
    // A host that is down must leave time for the endpoints after it.
    Clock::time_point now = Clock::now();
    Attempt attempt = {options.endpoints[index],
                       now + (deadline - now) / static_cast<int>(count - tried),
                       deadline};
    Result<Json> answer = callAt(attempt, method, request);
    if (answer.ok()) {
      unansweredCalls = 0;
      return answer;
    }
    preferred = index = (index + 1) % count;
    failures += joinText(tried ? "; " : "", "etcd at ", attempt.endpoint, ": ",
                         answer.error().message());
    // While any member may yet answer, the call is worth repeating.
    if (verdict != Code::PeerLost)
      verdict = answer.error().code();
    if (Clock::now() >= deadline)
      break;
  }
  if (++unansweredCalls % kMaxUnansweredCalls == 0)
    writeToken("");
  return Error(*verdict, failures);
}

} // namespace raddle::runtime::etcd
