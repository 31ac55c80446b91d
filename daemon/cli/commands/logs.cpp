#include "cli/commands/commands.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {
namespace {

// Prints the pieces of a log, with a mark before each attempt but the first.
class LogPrinter {
 public:
  Result<> add(const api::Logs::Out& piece) {
    while (attempt_ < piece.attempt) {
      ++attempt_;
      const bool is_fallback = piece.fallback && attempt_ == piece.attempt;
      const std::string name = is_fallback ? "the fallback" : text("attempt {}", attempt_);
      TRY(print(text("{}--- bulkhead: {} ---\n", is_line_open_ ? "\n" : "", name)));
      is_line_open_ = false;
    }
    if (piece.dropped > 0) {
      complain(text("{} ({} bytes) of output dropped here", format_size(piece.dropped), piece.dropped));
    }
    return add_bytes(piece.output.data);
  }

  // Returns how many of the bytes are missing because the connection broke.
  Result<std::uint64_t> add_payload(Connection& connection, std::uint64_t size) {
    while (size > 0) {
      const std::string_view bytes = connection.receive_some(size);
      if (bytes.empty()) break;
      TRY(add_bytes(bytes));
      size -= bytes.size();
    }
    return size;
  }

 private:
  Result<> add_bytes(std::string_view bytes) {
    if (!bytes.empty()) is_line_open_ = !bytes.ends_with('\n');
    return print(bytes);
  }

  unsigned attempt_ = 1;
  bool is_line_open_ = false;
};

}  // namespace

// It is one request from start to end, because a job that follows another lends its slot while that request is open.
Result<int> logs(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  api::Logs::In request{
      .id = TRY(invocation.job_or_latest(connection)), .follow = invocation.arguments.has("follow"), .payloads = true};
  LogPrinter printer;
  while (true) {
    connection.channel().send(protocol::request_message<api::Logs>(request, protocol::Replies::many));
    while (const auto reply = TRY(connection.receive())) {
      const api::Logs::Out piece = TRY(Connection::decode<api::Logs>(*reply));
      TRY(printer.add(piece));
      if (!reply->continues) return 0;
      const std::uint64_t missing = TRY(printer.add_payload(connection, piece.size.value_or(0)));
      request.attempt = piece.attempt;
      request.offset = piece.offset - missing;
      request.until = piece.until;
      if (missing > 0) break;
    }
    TRY(connection.reopen());
    invocation.join_pipeline(connection);
  }
}

}  // namespace bulkhead::client
