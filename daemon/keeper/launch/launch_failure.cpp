#include "keeper/launch/launch_failure.hpp"

#include <algorithm>

#include "common/base/result.hpp"
#include "common/base/text.hpp"

namespace bulkhead::isolation {
namespace {

using spawner::Obstacle;
using spawner::Stage;

std::string action_of(Stage stage, const LaunchNames& names) {
  switch (stage) {
    case Stage::plan: return "receive its arguments and descriptors";
    case Stage::cgroup: return "join its cgroups";
    case Stage::session: return "start a session";
    case Stage::affinity: return "move to its CPUs";
    case Stage::limits: return "set its limits and priorities";
    case Stage::keyring: return "get a keyring of its own";
    case Stage::user: return "become its user";
    case Stage::folder: return "enter the folder " + in_quotes(names.folder);
    case Stage::earlier_output:
      return text("rename {}, which holds its last attempt's output", in_quotes(names.output_file));
    case Stage::output:
    case Stage::copy: return "write its output to " + in_quotes(names.output_file);
    case Stage::stdio: return "set up its stdin, stdout and stderr";
    case Stage::exec: break;
  }
  return "run " + in_quotes(names.program);
}

std::string missing_interpreter(std::string_view interpreter) {
  const char* cure = interpreter.ends_with('\r') ? "; the script has CRLF line ends, which dos2unix converts" : "";
  return text("its interpreter {} does not exist{}", in_quotes(interpreter), cure);
}

std::string why_not_run(const spawner::Report& report, std::string_view program) {
  switch (report.obstacle) {
    case Obstacle::no_interpreter: return missing_interpreter(report.interpreter.data());
    case Obstacle::no_loader: return "it needs a dynamic loader that this host lacks; it was built for another system";
    case Obstacle::a_folder: return "it is a folder";
    case Obstacle::not_executable: return "Permission denied, since the file is not executable for its user";
    case Obstacle::noexec_mount: return "Permission denied, since its file system is mounted noexec";
    case Obstacle::unknown: break;
  }
  switch (report.error) {
    case ENOENT: return program.find('/') == std::string::npos ? "command not found" : describe_errno(ENOENT);
    case E2BIG:
      return "Argument list too long: the kernel takes 128K for one word, and a quarter of `ulimit -s` for all";
    case EAGAIN: return "its user has more processes than `ulimit -u` allows";
    case ETXTBSY: return "a process still has the file open for writing";
    default: return describe_errno(report.error);
  }
}

std::string cause_of(const spawner::Report& report, const LaunchNames& names) {
  if (report.stage == Stage::exec) return why_not_run(report, names.program);
  if (report.stage == Stage::output && report.error == ENOENT) return "its folder does not exist";
  if (report.stage == Stage::keyring && report.error == EDQUOT) {
    return "the keeper's user has reached kernel.keys.root_maxkeys, or in a user namespace kernel.keys.maxkeys";
  }
  return describe_errno(report.error);
}

}  // namespace

Ending explain_failure(const spawner::Report& report, const LaunchNames& names) {
  Ending ending = Ending::decided(Outcome::not_started,
                                  text("cannot {}: {}", action_of(report.stage, names), cause_of(report, names)));
  if (report.stage != Stage::exec) return ending;
  constexpr std::array kAboutTheFile{ENOENT, EACCES, EPERM, ENOEXEC, ENOTDIR, EISDIR, ELOOP, ENAMETOOLONG, ELIBBAD};
  ending.bad_program = std::ranges::count(kAboutTheFile, report.error) > 0;
  if (report.error == ENOENT) ending.status = exit_status::kNotFound;
  return ending;
}

}  // namespace bulkhead::isolation
