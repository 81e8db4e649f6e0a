// A span is a line of words, with its name last.

#include "runtime/job/SpanMessages.h"

#include <iomanip>

namespace raddle::runtime {

using cluster::Trace;

std::vector<Message> encodeSpans(std::span<const Trace::Span> spans) {
  // With the span that crosses it, this is well within what a message holds.
  constexpr size_t kFullBytes = 8 << 10;
  constexpr size_t kMaxNameBytes = 1 << 10;
  std::vector<Message> messages;
  for (const Trace::Span &span : spans) {
    if (messages.empty() || messages.back().text.size() >= kFullBytes)
      messages.push_back({Message::Kind::Spans});
    messages.back().text +=
        joinText(std::setprecision(17), span.rank, " ",
                 static_cast<int>(span.row), " ", span.startSeconds, " ",
                 span.durationSeconds, " ", span.microbatch.value_or(-1), " ",
                 span.flops, " ", span.bytes, " ", span.category, " ",
                 std::quoted(span.name.substr(0, kMaxNameBytes)), "\n");
  }
  messages.push_back({Message::Kind::Spans});
  return messages;
}

void decodeSpans(const Message &message, Trace &trace) {
  std::istringstream words(message.text);
  Trace::Span span;
  int row = 0;
  int microbatch = 0;
  while (words >> span.rank >> row >> span.startSeconds >>
         span.durationSeconds >> microbatch >> span.flops >> span.bytes >>
         span.category >> std::quoted(span.name)) {
    span.row = static_cast<Trace::Row>(row);
    span.microbatch = microbatch < 0 ? std::nullopt : std::optional(microbatch);
    trace.spans.push_back(span);
  }
}

} // namespace raddle::runtime
