// Each travels as a plain head, and then what varies in length.

#include "runtime/job/TrainingProtocol.h"

namespace raddle::runtime {
namespace {
struct Head {
  Placement placement;
  checkpoint::Progress start;
};

struct BriefingHead {
  Order order;
  size_t sharerBytes;
};
} // namespace

checkpoint::Progress Assignment::progressAfter(int64_t step) const {
  checkpoint::Progress progress = start;
  progress.step = step;
  progress.rowsConsumed += (step - start.step) * start.globalBatch;
  return progress;
}

Message Assignment::encode(const Placement &placement) const {
  std::string words;
  for (const auto &[name, value] : options.given)
    words += name + '\0' + value + '\0';
  return Message::of(Message::Kind::Train, Head{placement, start}, words);
}

Result<std::pair<Placement, Assignment>>
Assignment::decode(const Message &message) {
  auto head = message.as<Head>();
  Assignment assignment = {.start = head.start};
  std::istringstream words(message.textAfter<Head>());
  for (std::string name, value;
       std::getline(words, name, '\0') && std::getline(words, value, '\0');)
    RADDLE_TRY(assignment.options.set(name, value));
  return std::pair(head.placement, std::move(assignment));
}

Message Briefing::encode(Message::Kind kind) const {
  std::string ranks = packList(sharers);
  return Message::of(kind, BriefingHead{order, ranks.size()},
                     ranks + checkpointPath);
}

Briefing Briefing::decode(const Message &message) {
  auto [order, sharerBytes] = message.as<BriefingHead>();
  std::string rest = message.textAfter<BriefingHead>();
  return {order, unpackList<int>(rest.substr(0, sharerBytes)),
          rest.substr(sharerBytes)};
}

} // namespace raddle::runtime
