// An assignment travels as a head, and then words that each end in a NUL.

#include "runtime/job/TrainingProtocol.h"

namespace raddle::runtime {
namespace {
struct Head {
  int64_t rank;
  checkpoint::Progress start;
};
} // namespace

checkpoint::Progress Assignment::progressAfter(int64_t step) const {
  checkpoint::Progress progress = start;
  progress.step = step;
  progress.rowsConsumed += (step - start.step) * start.globalBatch;
  return progress;
}

Message Assignment::encode(int rank) const {
  std::string words;
  for (const auto &[name, value] : options.given)
    words += name + '\0' + value + '\0';
  return Message::of(Message::Kind::Train, Head{rank, start}, words);
}

Result<std::pair<int, Assignment>> Assignment::decode(const Message &message) {
  auto head = message.as<Head>();
  Assignment assignment = {.start = head.start};
  std::istringstream words(message.textAfter<Head>());
  for (std::string name, value;
       std::getline(words, name, '\0') && std::getline(words, value, '\0');)
    RADDLE_TRY(assignment.options.set(name, value));
  return std::pair(static_cast<int>(head.rank), std::move(assignment));
}

} // namespace raddle::runtime
