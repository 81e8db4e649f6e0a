// Calls `raddle export` for a model that is not yet a file.

#include "tools/raddle-translate/ModelSource.h"

#include "frontend/AttachedFiles.h"
#include "tools/raddle-translate/Diagnostics.h"

#include "llvm/Support/Regex.h"

#include <csignal>
#include <cstring>
#include <filesystem>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace raddle {

bool needsExport(const std::string &model) {
  constexpr StringLiteral kFileSuffixes[] = {
      ".bin",  ".gguf", ".json", ".mlir", ".onnx",
      ".plan", ".pt",   ".pt2",  ".pth",  ".safetensors"};
  std::error_code ignored;
  fs::path path = model;
  if (fs::exists(path, ignored))
    return fs::is_regular_file(path / "config.json", ignored);
  llvm::Regex hubId(
      "^([[:alnum:]_][[:alnum:]_-]*|"
      "[[:alnum:]_][[:alnum:]_.-]*/[[:alnum:]_][[:alnum:]_.-]*)$");
  return hubId.match(model) && !fs::exists(path.parent_path(), ignored) &&
         !llvm::is_contained(kFileSuffixes, path.extension().string());
}

/// An open file with no name, which a child inherits.
static Result<int> createScratchFile(const CommandLine &line) {
  // An export is as large as its plan, and the temporary folder may be memory.
  std::error_code ignored;
  fs::path folder = line.output.empty() || !line.emit.empty() || line.onlyPlans
                        ? fs::temp_directory_path(ignored)
                        : fs::absolute(line.output, ignored).parent_path();
  std::string path = folder / ".raddle-export-XXXXXX";
  int descriptor = mkstemp(path.data());
  if (descriptor < 0)
    return Error::fromErrno("cannot write in ", folder.string());
  unlink(path.c_str());
  return descriptor;
}

static std::vector<std::string> exportCommand(const CommandLine &line,
                                              int descriptor) {
  std::vector<std::string> command = {
      fs::read_symlink("/proc/self/exe").replace_filename("raddle"), "export",
      joinText("--output-descriptor=", descriptor)};
  if (line.mode == "train")
    command.emplace_back("--train");
  if (line.onlyPlans || !line.weights.empty())
    command.emplace_back("--no-weights");
  if (!line.revision.empty())
    command.push_back("--revision=" + line.revision);
  if (line.trustsRemoteCode)
    command.emplace_back("--trust-remote-code");
  command.insert(command.end(), {"--", line.model});
  return command;
}

/// The child's status, as `waitpid` gives it. It does not outlive this process.
static Result<int> runChild(std::vector<std::string> command) {
  std::vector<char *> arguments;
  for (std::string &argument : command)
    arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execv(arguments[0], arguments.data());
    _exit(int(refuse(Error::fromErrno("cannot start ", command[0]).message())));
  }
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
    return Error::fromErrno("cannot run ", command[0]);
  return status;
}

std::variant<std::string, ExitStatus> findModelFile(const CommandLine &line) {
  if (!needsExport(line.model))
    return line.model;
  Result<int> file = createScratchFile(line);
  Result<int> status = file.ok() ? runChild(exportCommand(line, *file)) : file;
  if (!status.ok())
    return refuse(status.error().message());
  if (WIFSIGNALED(*status))
    return refuse(joinText(
        "the exporter ended with the signal '", strsignal(WTERMSIG(*status)),
        "'; if the machine ran out of memory, run `raddle export` with "
        "--no-weights or --dtype bf16"));
  if (WEXITSTATUS(*status) != 0)
    return ExitStatus::Failure;
  return joinText("/proc/self/fd/", *file);
}

static Result<emit::Attachments> parse(Result<frontend::AttachedFiles> files,
                                       const std::string &source) {
  Result<emit::Attachments> parsed =
      files.ok() ? emit::parseAttachments(*std::move(files)) : files.error();
  if (!parsed.ok())
    return parsed.error().within(source);
  return parsed;
}

Result<emit::Attachments> readAttachments(const CommandLine &line,
                                          const std::string &modelFile) {
  RADDLE_ASSIGN(emit::Attachments own,
                parse(frontend::readFilesInModel(modelFile), line.model));
  if (line.tokenizer.empty())
    return own;
  RADDLE_ASSIGN(emit::Attachments given,
                parse(frontend::readTokenizerFolder(line.tokenizer),
                      "--tokenizer " + line.tokenizer));
  if (given.stopTokens.empty())
    given.stopTokens = own.stopTokens;
  // These describe the model, not its tokenizer.
  if (own.contextTokens != 0)
    given.contextTokens = own.contextTokens;
  if (!own.modelName.empty())
    given.modelName = own.modelName;
  return given;
}

bool isInModelFolder(const std::string &path, const CommandLine &line) {
  constexpr StringLiteral kSuffixes[] = {".bin",   ".jinja",       ".json",
                                         ".model", ".safetensors", ".txt"};
  std::error_code ignored;
  fs::path file = fs::absolute(path, ignored);
  return fs::exists(file, ignored) &&
         llvm::is_contained(kSuffixes, file.extension().string()) &&
         (fs::equivalent(file.parent_path(), line.model, ignored) ||
          fs::equivalent(file.parent_path(), line.tokenizer, ignored));
}

} // namespace raddle
