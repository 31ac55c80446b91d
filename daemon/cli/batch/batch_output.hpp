#pragma once

#include <poll.h>
#include <unistd.h>

#include <array>
#include <map>
#include <span>
#include <vector>

#include "cli/batch/batch_plan.hpp"
#include "cli/batch/waiting_room.hpp"
#include "cli/output/progress_bar.hpp"

namespace bulkhead::client {

// Passes on the output of a batch's items, each whole and apart from the others.
//
// Each item writes into pipes of its own that end here, so output crosses no daemon and survives a restart of it. It is
// held until the item has ended. An item whose output cannot be held is no longer read, and so waits for its turn. In
// its turn it streams, and all other output waits.
//
// A turn ends with the attempt, not with the item: a further attempt needs a slot, and items that wait for their turn
// may hold them all. Where the order is kept, only the earliest item gets one.
class BatchOutput {
 public:
  BatchOutput(OutputStyle style, const JobLog* log, ProgressBar& bar) : style_(style), bar_(bar), writer_(log) {}

  // From now on stdout is held even if it is not grouped, since only the last attempt's is passed on.
  void expect_further_attempts() { expects_further_attempts_ = true; }

  // In the order of the input.
  void add_item(std::uint64_t index, std::string_view tag);
  // How many items may be without a result, where `running` of them run at a time and all have `fds` descriptors.
  [[nodiscard]] std::size_t most_open(std::size_t running, std::size_t fds) const;

  // The stdout and stderr for the item's next attempt.
  Result<os::SharedFds> begin_attempt(std::uint64_t index);
  // If so, no attempt may follow.
  [[nodiscard]] bool has_streamed_stdout(std::uint64_t index) const;
  // The output of a call, which comes whole.
  void add_output(std::uint64_t index, std::string_view out, std::string_view err);
  // The entry is logged after the output, with its size.
  void finish_item(std::uint64_t index, std::optional<LogEntry> entry);
  // Takes what the unfinished ones have written so far.
  void finish_items();

  // Puts words of our own on stderr, between two items.
  void add_remark(std::string_view remark);
  void add_to_stderr(Spool lines);

  void hide_bar();

  // Writes what goes without waiting.
  Result<> write_some();
  [[nodiscard]] bool is_writing() const { return !writer_.empty(); }
  [[nodiscard]] bool has_backlog() const { return is_writing() || !after_turn_.empty(); }
  // Whether items stall if nobody reads our output. Otherwise they end, and their output is held.
  [[nodiscard]] bool may_block_items() const;
  // Adds what to wait for. `on_ready` takes a span that starts with those.
  void prepare(std::vector<pollfd>& fds);
  void on_ready(std::span<const pollfd> fds);

  Result<> write_all() { return writer_.finish(); }

 private:
  struct Stream {
    int destination;
    std::optional<Outlet> outlet = {};
    Spool held = {};
    std::shared_ptr<Tagger> tagger = {};
    std::uint64_t taken = 0;
    bool has_streamed = false;

    Parcel take_held();
    [[nodiscard]] bool needs_turn() const { return outlet && (has_streamed || held.overflow()); }
  };

  struct Item {
    Stream out{STDOUT_FILENO};
    Stream err{STDERR_FILENO};

    std::array<Stream*, 2> streams() { return {&out, &err}; }
  };

  enum class Next { attempt, nothing };  // What may follow an attempt.

  void read_from(std::uint64_t index, Stream& stream, bool has_ended);
  void end_attempt(std::uint64_t index, Next next);
  [[nodiscard]] bool is_live(const Stream& stream) const;
  [[nodiscard]] bool goes_by_lines(const Stream& stream) const { return is_live(stream) && !style_.keeps_order; }
  [[nodiscard]] bool wants_turn(const Stream& stream) const;
  [[nodiscard]] bool must_wait(std::uint64_t index, const Stream& stream) const;
  void give_turn();
  void stream_held(Stream& stream);
  void pass_on_between_items(Parcel parcel);
  void pass_on(Parcel parcel);

  OutputStyle style_;
  bool expects_further_attempts_ = false;
  bool has_explained_turns_ = false;
  ProgressBar& bar_;

  std::map<std::uint64_t, Item> items_;
  std::vector<std::pair<std::uint64_t, Stream*>> polled_;
  std::optional<std::uint64_t> turn_;  // The item that streams.
  std::vector<Parcel> after_turn_;
  std::string buffer_;
  WaitingRoom waiting_room_;
  BatchWriter writer_;
};

}  // namespace bulkhead::client
