// Finds the stop tokens, the context and the name in a model's files, and
// stores them in its plan.

#include "passes/emit/Attachments.h"

#include "runtime/format/JsonLimits.h"
#include "runtime/format/PlanWriter.h"

#include <nlohmann/json.hpp>

namespace raddle::emit {
using Json = nlohmann::json;

/// Null unless `object` is an object that has `key`.
static const Json &fieldOf(const Json &object, const char *key) {
  static const Json kNull;
  return object.contains(key) ? object.at(key) : kNull;
}

/// The model's own stop tokens, and the tokenizer's: many a model that was
/// tuned for chat names the end of a turn only there.
static std::set<int64_t> findStopTokens(std::map<std::string, Json> &parsed,
                                        const Json &config) {
  std::set<int64_t> tokens;
  const Json &ids = fieldOf(parsed["generation_config.json"], "eos_token_id");
  // A number iterates as a list of one.
  for (const Json &id : ids.is_null() ? fieldOf(config, "eos_token_id") : ids)
    if (id.is_number_unsigned())
      tokens.insert(id.get<int64_t>());

  for (const char *name :
       {"tokenizer_config.json", "special_tokens_map.json"}) {
    const Json &end = fieldOf(parsed[name], "eos_token");
    const Json &text = end.is_object() ? fieldOf(end, "content") : end;
    for (const Json &added : fieldOf(parsed["tokenizer.json"], "added_tokens"))
      if (text.is_string() && fieldOf(added, "content") == text &&
          fieldOf(added, "id").is_number_unsigned())
        tokens.insert(added.at("id").get<int64_t>());
  }
  return tokens;
}

static int64_t findContextTokens(const Json &config) {
  for (const char *key : {"max_position_embeddings", "n_positions",
                          "max_target_positions", "max_seq_len", "seq_length"})
    if (const Json &length = fieldOf(config, key); length.is_number_unsigned())
      return std::max<int64_t>(length.get<int64_t>(), 0);
  return 0;
}

Result<Attachments> parseAttachments(std::map<std::string, std::string> files) {
  std::map<std::string, Json> parsed;
  for (const auto &[name, text] : files) {
    if (!name.ends_with(".json"))
      continue;
    RADDLE_TRY(format::checkJsonDepth(name, text));
    try {
      parsed[name] = Json::parse(text);
    } catch (const Json::exception &error) {
      return Error(Code::Corrupt, name, " is not JSON: ", error.what());
    }
  }
  const Json &whole = parsed["config.json"];
  const Json &config =
      whole.contains("text_config") ? whole.at("text_config") : whole;

  Attachments attachments;
  attachments.stopTokens = findStopTokens(parsed, config);
  attachments.contextTokens = findContextTokens(config);
  // A path on the machine that saved the model is no name.
  if (const Json &name = fieldOf(whole, "_name_or_path");
      name.is_string() && !name.get<std::string>().starts_with('/'))
    attachments.modelName = name;
  files.erase("config.json");
  files.erase("generation_config.json");
  attachments.files = std::move(files);
  return attachments;
}

Status appendAttachments(const Attachments &attachments,
                         format::PlanWriter &writer,
                         format::Manifest &manifest) {
  format::Attachments stored;
  for (const auto &[name, text] : attachments.files) {
    RADDLE_ASSIGN(uint32_t blob,
                  writer.appendBlob(std::as_bytes(std::span(text))));
    format::Attachments::File &file = *stored.add_files();
    file.set_name(name);
    file.set_blob(blob);
  }
  // A config may name a token that the model cannot produce.
  for (int64_t token : attachments.stopTokens)
    if (token >= 0 && token < manifest.generation().vocabulary())
      stored.add_stop_tokens(token);
  stored.set_context_tokens(attachments.contextTokens);
  stored.set_model_name(attachments.modelName);
  if (stored.ByteSizeLong() != 0)
    *manifest.mutable_attachments() = std::move(stored);
  return {};
}

} // namespace raddle::emit
