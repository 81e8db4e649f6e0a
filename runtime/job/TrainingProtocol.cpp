// An assignment travels as its start, and then words that each end in a NUL.

#include "runtime/job/TrainingProtocol.h"

namespace raddle::runtime {

Message Assignment::encode() const {
  Message message = Message::of(Message::Kind::Train, start);
  message.text += checkpointPath + '\0';
  for (const auto &[name, value] : options.given)
    message.text += name + '\0' + value + '\0';
  return message;
}

Result<Assignment> Assignment::decode(const Message &message) {
  Assignment assignment = {.start = message.as<checkpoint::Progress>()};
  std::istringstream words(message.text.substr(sizeof(assignment.start)));
  std::getline(words, assignment.checkpointPath, '\0');
  for (std::string name, value;
       std::getline(words, name, '\0') && std::getline(words, value, '\0');)
    RADDLE_TRY(assignment.options.set(name, value));
  return assignment;
}

} // namespace raddle::runtime
