// Lists the examples, and finds each one's command by its first words.

#include "tools/raddle/Examples.h"

#include "tools/Help.h"

namespace raddle::cli {

/// The other commands are programs of their own, with their own help.
constexpr std::string_view kExamples[] = {
    "raddle translate model.pt2 -o model.plan",
    "raddle run model.plan --input in.safetensors --output out.safetensors",
    "raddle bench model.plan --input in.safetensors --runs 50 --profile",
    "raddle generate chat.plan -i in.npz -o out.safetensors --max-new-tokens "
    "64",
    "raddle train train.plan --data rows.safetensors --steps 1000 --checkpoint "
    "run",
    "raddle inspect model.plan --json",
    "raddle checkpoint list run",
    "raddle checkpoint verify run",
    "raddle checkpoint export run -o model.safetensors",
    "raddle doctor train.plan",
    "raddle launch --slurm train.plan --data rows.safetensors --steps 1000 "
    "--checkpoint run",
    "raddle data ls s3://bucket/corpus/",
    "raddle data cp rows.parquet s3://bucket/corpus/rows.parquet",
    "raddle data warm s3://bucket/corpus/",
    "raddle data tier raddle:///corpus --older-than 30d --mounts mounts.yaml",
    "raddle jobs --jobs jobs.db",
};

static void addExample(CLI::App &command, const std::string &words) {
  auto found = std::ranges::find_if(kExamples, [&](std::string_view example) {
    return example.starts_with(words);
  });
  if (found != std::end(kExamples))
    showExample(command, *found);
  for (CLI::App *each :
       command.get_subcommands([](CLI::App *) { return true; }))
    addExample(*each, words + each->get_name() + " ");
}

void addExamples(CLI::App &app) { addExample(app, "raddle "); }

} // namespace raddle::cli
