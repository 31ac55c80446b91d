#include "client/batch_output.hpp"

#include "base/text.hpp"

namespace bulkhead::client {

// Only the last attempt's stdout is passed on, but the stderr of all.
Result<os::SharedFds> BatchOutput::begin_attempt(std::uint64_t index) {
  Item& item = items_[index];
  end_attempt(index, Next::attempt);
  item.out.held = {};
  item.err.has_streamed = false;
  if (grouped_ || expects_further_attempts_) item.out.outlet = TRY(Outlet::open());
  if (grouped_) item.err.outlet = TRY(Outlet::open());

  os::SharedFds ends;
  for (Stream* stream : item.streams()) {
    ends.push_back(stream->outlet ? stream->outlet->take_job_end() : os::SharedFd::borrowed(stream->destination));
  }
  return ends;
}

bool BatchOutput::has_streamed_stdout(std::uint64_t index) const {
  const auto item = items_.find(index);
  return item != items_.end() && item->second.out.has_streamed;
}

void BatchOutput::finish_item(std::uint64_t index) {
  if (!items_.contains(index)) return;
  Item& item = items_.at(index);
  end_attempt(index, Next::nothing);
  for (Stream* stream : item.streams()) pass_on_between_items({stream->destination, std::move(stream->held)});
  items_.erase(index);
}

void BatchOutput::finish_items() {
  while (!items_.empty()) finish_item(items_.begin()->first);
}

void BatchOutput::end_attempt(std::uint64_t index, Next next) {
  Item& item = items_.at(index);
  for (Stream* stream : item.streams()) {
    if (stream->outlet) stream->held.append(stream->outlet->read_rest());
    stream->outlet.reset();
  }
  if (turn_ != index) return;

  if (item.out.has_streamed || next == Next::nothing) pass_on_held(item.out);
  pass_on_held(item.err);
  turn_.reset();
  for (Parcel& parcel : after_turn_) pass_on(std::move(parcel));
  after_turn_.clear();
}

void BatchOutput::add_to_stdout(std::string_view bytes) {
  Spool output;
  output.append(bytes);
  pass_on_between_items({STDOUT_FILENO, std::move(output)});
}

void BatchOutput::add_remark(std::string_view remark) {
  Spool line;
  line.append(text("bulkhead: {}\n", printable(remark)));
  add_to_stderr(std::move(line));
}

void BatchOutput::add_to_stderr(Spool lines) { pass_on_between_items({STDERR_FILENO, std::move(lines)}); }

Result<> BatchOutput::write_some() {
  if (!turn_) give_turn();
  return outbox_.write_some();
}

void BatchOutput::give_turn() {
  for (auto& [index, item] : items_) {
    for (Stream* stream : item.streams()) {
      if (!stream->needs_turn()) continue;
      if (!has_explained_turns_) add_remark(*stream->held.overflow() + "; items with much output now take turns");
      has_explained_turns_ = true;
      turn_ = index;
      stream_held(*stream);
    }
    if (turn_) return;
  }
}

void BatchOutput::prepare(std::vector<pollfd>& fds) {
  polled_.clear();
  for (auto& [index, item] : items_) {
    for (Stream* stream : item.streams()) {
      if (!stream->outlet) continue;
      // poll reports the end of a pipe even where nothing is asked for.
      const bool must_wait = stream->needs_turn() && (turn_ != index || !outbox_.empty());
      fds.push_back({stream->outlet->fd(), static_cast<short>(must_wait ? 0 : POLLIN)});
      polled_.emplace_back(index, stream);
    }
  }
  if (!outbox_.empty()) fds.push_back({outbox_.next_fd(), POLLOUT});
}

void BatchOutput::on_ready(std::span<const pollfd> fds) {
  for (std::size_t place = 0; place < polled_.size(); ++place) {
    const auto [index, stream] = polled_[place];
    if (fds[place].revents != 0) read_from(index, *stream, (fds[place].revents & POLLHUP) != 0);
  }
}

void BatchOutput::read_from(std::uint64_t index, Stream& stream, bool has_ended) {
  Item& item = items_.at(index);
  stream.held.append(has_ended ? stream.outlet->read_rest() : stream.outlet->read());
  if (turn_ == index && stream.needs_turn()) stream_held(stream);
  if (has_ended) stream.outlet.reset();
  if (!item.out.outlet && !item.err.outlet)
    end_attempt(index, expects_further_attempts_ ? Next::attempt : Next::nothing);
}

void BatchOutput::stream_held(Stream& stream) {
  stream.has_streamed = true;
  pass_on_held(stream);
}

void BatchOutput::pass_on_held(Stream& stream) {
  pass_on({stream.destination, std::move(stream.held)});
  stream.held = {};
}

void BatchOutput::pass_on_between_items(Parcel parcel) {
  if (parcel.bytes.size() == 0) return;
  if (turn_) {
    after_turn_.push_back(std::move(parcel));
  } else {
    pass_on(std::move(parcel));
  }
}

void BatchOutput::pass_on(Parcel parcel) {
  if (parcel.bytes.size() == 0) return;
  if (bar_.enabled() && ::isatty(parcel.destination) != 0) {
    hide_bar();
    bar_.set_line_open(!parcel.bytes.ends_a_line());
  }
  outbox_.add(parcel.destination, std::move(parcel.bytes));
}

}  // namespace bulkhead::client
