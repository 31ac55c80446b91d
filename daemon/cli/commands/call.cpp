#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "cli/output/spool.hpp"
#include "common/base/payload.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kPayloadPiece = 262144;
constexpr std::uint64_t kMostHeldWithoutASpool = std::uint64_t{64} << 20U;

Failure broken_payload() {
  return fail("the daemon went away in the middle of a payload, or closed the connection since that had stalled");
}

Result<> hold_payload(Spool& spool, std::string_view bytes, std::uint64_t& in_memory) {
  spool.append(bytes);
  if (spool.overflow()) in_memory += bytes.size();
  if (in_memory > kMostHeldWithoutASpool) return fail("{}", *spool.overflow());
  return {};
}

// All of stdin. The daemon needs its size first and may ask for it twice, so what is not a large file is spooled.
class CallStdin {
 public:
  static Result<CallStdin> open() {
    CallStdin input;
    struct stat status {};
    const off_t start = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
    // The size of a small file may be untrue, as in /sys.
    const bool is_large_file = ::fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) && start >= 0 &&
                               std::cmp_greater(status.st_size - start, kPayloadPiece);
    if (is_large_file) {
      input.start_ = start;
      input.size_ = status.st_size - start;
    } else {
      TRY(input.spool_all());
    }
    if (input.size_ > api::kLongestPayload) {
      return fail("the input is past the size limit of {} for a call", format_size(api::kLongestPayload));
    }
    if (is_large_file) ::lseek(STDIN_FILENO, status.st_size, SEEK_SET);
    return input;
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }

  // Up to a piece of the bytes from `offset` on. They last until the next read.
  Result<std::string_view> read(std::uint64_t offset) {
    if (!start_) return spool_.read(offset, kPayloadPiece, buffer_);
    const std::span<char> room = room_in(buffer_, std::min<std::uint64_t>(size_ - offset, kPayloadPiece));
    const ssize_t count = ::pread(STDIN_FILENO, room.data(), room.size(), *start_ + static_cast<off_t>(offset));
    if (count < 0) return fail_errno("cannot read stdin");
    if (count == 0) return fail("the file on stdin has been cut short");
    return std::string_view(room.data(), count);
  }

 private:
  // Stops at the first bytes past the limit.
  Result<> spool_all() {
    for (std::uint64_t in_memory = 0; size_ <= api::kLongestPayload;) {
      const auto piece = os::read_all(STDIN_FILENO, kPayloadPiece);
      if (!piece) return fail("cannot read stdin: {}", describe_errno(piece.error().number));
      size_ += piece->size();
      if (size_ <= api::kLongestPayload) TRY(hold_payload(spool_, *piece, in_memory));
      if (piece->size() < kPayloadPiece) break;
    }
    return {};
  }

  std::optional<off_t> start_;  // In the file on stdin, if that is read in place.
  std::uint64_t size_ = 0;
  Spool spool_;
  std::string buffer_;
};

Result<> send_input(Connection& connection, CallStdin& input) {
  for (std::uint64_t sent = 0; sent < input.size();) {
    const std::string_view piece = TRY(input.read(sent));
    if (!connection.send_payload(piece)) return broken_payload();
    sent += piece.size();
  }
  return {};
}

Result<Spool> receive_output(Connection& connection, std::uint64_t size) {
  Spool output;
  for (std::uint64_t in_memory = 0; output.size() < size;) {
    const std::string_view piece = connection.receive_some(size - output.size());
    if (piece.empty()) return broken_payload();
    TRY(hold_payload(output, piece, in_memory));
  }
  return output;
}

Result<> print_spooled(const Spool& output) {
  std::string buffer;
  for (std::uint64_t printed = 0; printed < output.size();) {
    const std::string_view piece = TRY(output.read(printed, kPayloadPiece, buffer));
    TRY(print(piece));
    printed += piece.size();
  }
  return {};
}

// Sends the input whenever it is asked for. A payload is printed only once the last reply vouches for it.
Result<api::CallResult> print_answer(Connection& connection, CallStdin& input) {
  Spool payload;
  while (const auto reply = TRY(connection.receive())) {
    api::CallMany::Out out = TRY(Connection::decode<api::CallMany>(*reply));
    if (out.send) TRY(send_input(connection, input));
    if (out.receive) payload = TRY(receive_output(connection, out.size.value_or(0)));
    if (out.results.empty()) continue;
    api::CallResult& result = out.results.front();
    TRY(result.output_size ? print_spooled(payload) : print(result.output.data));
    return std::move(result);
  }
  return fail("the daemon went away during the call, which may or may not have been carried out");
}

}  // namespace

Result<int> call(const Invocation& invocation) {
  api::CallMany::In request;
  request.pool = invocation.arguments.last("pool");
  request.timeout = TRY(invocation.limit("timeout"));
  request.queue_timeout = TRY(invocation.limit("queue-timeout"));
  request.deadline = TRY(invocation.limit("deadline"));
  request.priority = TRY(invocation.number<int>("priority", INT32_MIN, INT32_MAX));
  request.payloads = true;
  CallStdin input = TRY(CallStdin::open());
  const bool is_payload = input.size() > kMostBytesOnALoop;
  request.inputs = {is_payload ? Bytes() : Bytes{std::string(TRY(input.read(0)))}};
  request.sizes = {is_payload ? input.size() : 0};

  Connection connection = TRY(invocation.connect());
  connection.channel().send(protocol::request_message<api::CallMany>(request, protocol::Replies::many));
  const api::CallResult result = TRY(print_answer(connection, input));
  if (result.reason) complain(result.id ? text("call {}: {}", *result.id, *result.reason) : *result.reason);
  return result.exit_code;
}

}  // namespace bulkhead::client
