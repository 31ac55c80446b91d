#include "base/text.hpp"
#include "base/units.hpp"
#include "client/commands.hpp"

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
    if (!piece.output.data.empty()) is_line_open_ = !piece.output.data.ends_with('\n');
    return print(piece.output.data);
  }

 private:
  unsigned attempt_ = 1;
  bool is_line_open_ = false;
};

}  // namespace

// It is one request from start to end, because a job that follows another lends its slot while that request is open.
Result<int> logs(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  api::Logs::In request{.id = TRY(invocation.job_or_latest(connection)), .follow = invocation.arguments.has("follow")};
  LogPrinter printer;
  while (true) {
    connection.channel().send(protocol::request_message<api::Logs>(request, protocol::Replies::many));
    while (const auto reply = TRY(connection.receive())) {
      const api::Logs::Out piece = TRY(Connection::decode<api::Logs>(*reply));
      TRY(printer.add(piece));
      if (!reply->continues) return 0;
      request.attempt = piece.attempt;
      request.offset = piece.offset;
      request.until = piece.until;
    }
    TRY(connection.reopen());
  }
}

}  // namespace bulkhead::client
