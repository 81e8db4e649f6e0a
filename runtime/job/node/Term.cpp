// A term ends when the store says so, or when its holder gives it up.

#include "runtime/job/node/Term.h"

namespace raddle::runtime {

Error Term::lose() {
  isLost = true;
  return Error(Code::Interrupted, "this host no longer coordinates the job");
}

Status Term::check() {
  Membership::View view = membership.view();
  if (view.coordinator && view.coordinator->term == number && !view.ending)
    return {};
  return lose();
}

Error Term::resign() {
  membership.resign();
  return lose();
}

Status Term::writeRoster(const std::string &roster) {
  RADDLE_ASSIGN(bool lasts, persist([&] {
                  return membership.writeRoster(number, roster);
                }));
  return lasts ? Status() : lose();
}

} // namespace raddle::runtime
