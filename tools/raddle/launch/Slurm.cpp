// Writes the batch script, and submits it.

#include "tools/raddle/launch/Slurm.h"

#include "runtime/format/FileDescriptor.h"
#include "runtime/storage/Storage.h"

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <random>
#include <sys/mman.h>
#include <unistd.h>

namespace raddle::cli {

/// What the script does once `agent`, `checkpoints` and `step` are defined.
constexpr const char *kSupervision = R"script(
# Slurm may signal only a task's first process, so that passes the signal on.
relay() {
  [[ $is_stopping ]] && return 143
  "$@" >&2 &
  [[ $is_stopping ]] && kill $!
  while kill -0 $! 2>/dev/null; do wait $!; done
  wait $!
}
task() {
  is_stopping=
  trap 'is_stopping=yes; kill $! 2>/dev/null' TERM
  agent
  echo "status=$?;"
}

# At scancel, wait for the agents to save.
trap : TERM
before=$(checkpoints)
# srun gives only the worst status, which may be a replaced host's.
statuses=$(srun "${step[@]}" bash -c "$(declare -f agent relay task); task")
[[ $statuses == *'status=0;'* ]] && exit 0

read -r state nodes preempted < <(squeue --noheader --jobs="$SLURM_JOB_ID" \
  --Format=State,NumNodes,PreemptTime)
# Slurm has cancelled or requeued the job, and a requeue would undo a scancel.
[[ $state == RUNNING ]] || exit 143

if [[ $preempted == [0-9]* ]]; then
  reason='it was pre-empted'
elif ((nodes < SLURM_JOB_NUM_NODES)); then
  reason='a node has failed'
elif [[ $statuses != *'status=143;'* ]]; then
  exit 1
elif [[ $(checkpoints) == "$before" ]]; then
  echo 'raddle: error: stopped with no new checkpoint; raise --time' >&2
  exit 1
else
  reason='it was stopped'
fi
echo "raddle: requeueing job $SLURM_JOB_ID, as $reason" >&2
scontrol requeue "$SLURM_JOB_ID" || exit 1
exit 143
)script";

static bool isPlain(const std::string &text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) ||
           std::string_view("-_=/.,:@%+").find(letter) != std::string::npos;
  });
}

static std::string quoteForShell(const std::string &text) {
  if (isPlain(text))
    return text;
  // A line break is spelt out, as sbatch might read a directive after it.
  std::string quoted = "'";
  for (char letter : text)
    quoted += letter == '\''   ? R"('\'')"
              : letter == '\n' ? R"('$'\n'')"
                               : std::string{letter};
  return quoted + "'";
}

static std::string spellCommand(const std::string &program,
                                const std::vector<std::string> &arguments) {
  std::string line = quoteForShell(program);
  for (const std::string &argument : arguments)
    line += (argument.starts_with("--") ? " \\\n    " : " ") +
            quoteForShell(argument);
  return line;
}

/// A command whose output changes with each new checkpoint.
static std::string spellListing(const std::string &program,
                                const Agents &agents) {
  const std::string &folder = agents.options.at("checkpoint");
  if (!storage::isUri(folder))
    return "echo " + quoteForShell(folder) + "/step-*";
  std::vector<std::string> arguments = {"checkpoint", "list", folder};
  if (agents.options.contains("mounts"))
    arguments.push_back("--mounts=" + agents.options.at("mounts"));
  return spellCommand(program, arguments) + " 2>/dev/null";
}

static Status checkFurtherOption(const std::string &option) {
  std::string name = option.substr(0, option.find('='));
  if (!name.starts_with("--") || name.size() == 2 || !isPlain(name))
    return Error(Code::InvalidArgument, "--sbatch is '", name,
                 "', but it must be of the form --NAME or --NAME=VALUE");
  for (const char *own :
       {"--array", "--export", "--no-kill", "--no-requeue", "--nodes",
        "--ntasks", "--ntasks-per-node", "--signal", "--wrap"})
    if (name == own)
      return Error(Code::InvalidArgument, "sbatch's ", name, " would upset ",
                   "how the job starts and resumes; leave it out");
  return {};
}

static Result<std::string> writeDirectives(const LaunchOptions &options,
                                           const Agents &agents) {
  std::vector<std::string> directives = {
      "--job-name=" + agents.name,
      joinText("--nodes=", agents.count),
      "--ntasks-per-node=1",
      options.cpus ? joinText("--cpus-per-task=", *options.cpus)
                   : "--exclusive",
      "--no-kill",
      "--requeue",
      joinText("--signal=TERM@", options.graceSeconds),
      "--open-mode=append",
      "--export=ALL"};
  if (options.gpus > 0)
    directives.push_back(joinText("--gpus-per-node=", *options.gpus));
  if (options.memoryGibibytes)
    directives.push_back(joinText("--mem=", *options.memoryGibibytes, "G"));
  for (auto [name, value] : {std::pair("--partition=", options.partition),
                             {"--account=", options.account},
                             {"--time=", options.timeLimit}})
    if (!value.empty())
      directives.push_back(name + value);
  for (const std::string &option : options.sbatchOptions) {
    RADDLE_TRY(checkFurtherOption(option));
    directives.push_back(option);
  }

  std::string lines;
  for (const std::string &directive : directives) {
    if (std::ranges::any_of(directive,
                            [](unsigned char letter) { return letter < ' '; }))
      return Error(Code::InvalidArgument, "sbatch's ",
                   directive.substr(0, directive.find('=')),
                   " cannot hold a line break or another control character");
    // No shell reads these lines, and sbatch takes a backslash as an escape.
    lines += joinText("#SBATCH ",
                      isPlain(directive) ? directive
                                         : joinText(std::quoted(directive)),
                      "\n");
  }
  return lines;
}

Result<std::string> writeSlurmScript(const LaunchOptions &options,
                                     const Agents &agents,
                                     const std::string &program) {
  RADDLE_ASSIGN(std::string directives, writeDirectives(options, agents));
  std::ostringstream script;
  script << "#!/bin/bash\n"
         << directives << "\ncd "
         << quoteForShell(std::filesystem::current_path())
         << " || exit 1\n\nagent() {\n";
  if (!options.skipsDoctor)
    script << "  relay " << spellCommand(program, agents.doctorArguments())
           << " || return\n";
  script << "  relay " << spellCommand(program, agents.trainArguments());
  if (agents.usesEtcd())
    script << " \\\n    --node-name=\"$SLURMD_NODENAME\"";
  script << "\n}\ncheckpoints() { " << spellListing(program, agents) << "; }\n"
         << "step=(--ntasks-per-node=1 "
         << (options.cpus ? joinText("--cpus-per-task=", *options.cpus)
                          : "--cpu-bind=none")
         << " --no-kill --kill-on-bad-exit=0 --wait=0 --mpi=none"
         << " --export=ALL)\n"
         << kSupervision;
  return script.str();
}

static bool isSet(const char *variable) {
  const char *value = getenv(variable);
  return value && *value;
}

static Status prepareSecrets() {
  for (const char *variable : {"RADDLE_ETCD_USER", "RADDLE_ETCD_PASSWORD"})
    if (!isSet(variable))
      return Error(Code::InvalidArgument, variable,
                   " is not set, and the job needs it for etcd");
  if (isSet("RADDLE_JOB_TOKEN"))
    return {};
  std::random_device random("/dev/urandom");
  std::string token;
  for (int word = 0; word < 8; ++word)
    token += joinText(std::hex, std::setfill('0'), std::setw(8), random());
  setenv("RADDLE_JOB_TOKEN", token.c_str(), /*replace=*/1);
  return {};
}

Status submitToSlurm(const std::string &script, const Agents &agents) {
  if (agents.usesEtcd())
    RADDLE_TRY(prepareSecrets());
  format::FileDescriptor file(memfd_create("raddle-script", 0));
  if (!file || !file.writeAll(std::as_bytes(std::span(script))) ||
      lseek(file.get(), 0, SEEK_SET) != 0 || dup2(file.get(), STDIN_FILENO) < 0)
    return Error::fromErrno("cannot hand the script to sbatch");
  // Only the command line outranks an SBATCH_EXPORT in the environment.
  execlp("sbatch", "sbatch", "--export=ALL", nullptr);
  return Error(Code::Unsupported,
               Error::fromErrno("cannot start sbatch").message(),
               "; run this on a host of the Slurm cluster, or give --dry-run");
}

} // namespace raddle::cli
