#include "bulkheadd/workers/worker_exchange.hpp"

#include "common/base/text.hpp"
#include "common/protocol/api.hpp"

namespace bulkhead::server {

using Passed = PayloadPort::Passed;

void WorkerExchange::begin(const WorkerCall& call) {
  job_ = call.job;
  input_ = call.input;
  is_input_broken_ = false;
  end_mark_ = channel_.end_mark();
  if (input_.port) input_.port->forget_output(input_.index);
  if (input_.payload_size == 0) return ask_in_a_line(input_.bytes);
  if (channel_.dialect() == protocol::Dialect::plain) return collect_input();
  pass_input();
}

void WorkerExchange::ask_in_a_line(Payload input) {
  if (input.size() <= kMostBytesOnALoop) return channel_.ask(protocol::request_line(job_, input.view(), end_mark_));
  services_.loop.offload(
      services_.coder, pool_,
      [job = job_, input, mark = end_mark_] { return protocol::request_line(job, input.view(), mark); },
      lifetime_.guard([this](std::string line) { channel_.ask(std::move(line)); }));
}

void WorkerExchange::collect_input() {
  const auto done = [this](Passed passed) {
    if (!passed.is_whole) return end(Ending::hung_up());
    ask_in_a_line(Payload(std::move(passed.collected)));
  };
  input_.port->add({.index = input_.index, .size = input_.payload_size, .done = lifetime_.guard(done)});
}

void WorkerExchange::pass_input() {
  const auto open = [this] {
    lent_stdin_ = channel_.lend_stdin(protocol::payload_line(job_, input_.payload_size, end_mark_));
    return lent_stdin_;
  };
  const auto done = [this](const Passed& passed) {
    os::SharedFd pipe = std::exchange(lent_stdin_, {});
    if (passed.is_whole) return channel_.take_back_stdin(protocol::kWholeInput);
    if (!pipe && !channel_.has_stdin()) return;  // It is on its way out, and another will get the call.
    if (!pipe) return end(Ending::hung_up());
    is_input_broken_ = true;
    pump({.to = std::move(pipe), .left = passed.left},
         [this](const event::Pump::Transfer&) { channel_.take_back_stdin(protocol::kBrokenInput); });
  };
  input_.port->add(
      {PayloadPort::Direction::input, input_.index, input_.payload_size, lifetime_.guard(open), lifetime_.guard(done)});
}

void WorkerExchange::heard(std::string line, std::string behind) {
  const protocol::Dialect dialect = channel_.dialect();
  if (line.size() <= kMostBytesOnALoop) return take_answer(protocol::parse_answer(trim(line), dialect), behind);
  is_parsing_ = true;
  services_.loop.offload(
      services_.coder, pool_, [line = std::move(line), dialect] { return protocol::parse_answer(trim(line), dialect); },
      lifetime_.guard([this, behind = std::move(behind)](Result<protocol::Answer> answer) {
        is_parsing_ = false;
        const os::Task done = std::exchange(after_parsing_, nullptr);
        take_answer(std::move(answer), behind);
        if (done) finish(false, done);
      }));
}

void WorkerExchange::take_answer(Result<protocol::Answer> answer, std::string behind) {
  if (!answer) return breached(answer.error().message);
  if (!names_calls_) names_calls_ = channel_.dialect() == protocol::Dialect::payloads || answer->call == job_;
  if (*names_calls_ && answer->call.value_or(job_) != job_) {
    return breached(text("answered call {} in its place", *answer->call));
  }
  if (!answer->output_size && !behind.empty()) return breached("wrote more than its answer");
  const Ending ending = is_input_broken_ ? Ending::hung_up() : Ending::exited(answer->exit_code);
  if (!answer->output_size) return end(ending, Payload(std::move(answer->output)));
  behind_output_ = behind.substr(std::min<std::uint64_t>(behind.size(), *answer->output_size));
  behind.resize(behind.size() - behind_output_.size());
  if (input_.port) return pass_output(ending, *answer->output_size, std::move(behind));
  collect_output(ending, *answer->output_size, std::move(behind));
}

void WorkerExchange::pass_output(const Ending& ending, std::uint64_t size, std::string head) {
  os::SharedFd pipe = channel_.lend_stdout();
  const auto done = [this, ending, pipe](const Passed& passed) {
    drain_output({.from = pipe, .left = passed.left}, [this, ending, is_whole = passed.is_whole](const std::string&) {
      end(is_whole ? ending : Ending::hung_up());
    });
  };
  input_.port->add({PayloadPort::Direction::output, input_.index, size, lifetime_.guard([pipe] { return pipe; }),
                    lifetime_.guard(done), std::move(head)});
}

// For a caller that takes no payloads.
void WorkerExchange::collect_output(const Ending& ending, std::uint64_t size, std::string head) {
  const bool fits = size <= api::kLongestCallData;
  const std::uint64_t left = size - head.size();
  drain_output({.from = channel_.lend_stdout(), .left = left, .keeps = fits, .kept = std::move(head)},
               [this, ending, size, fits](std::string output) {
                 if (fits) return end(ending, Payload(std::move(output)));
                 end(Ending::decided(
                     Outcome::failed,
                     text("the output of {} is past the size limit of {}; `bulkhead call` and the libraries take more",
                          format_size(size), format_size(api::kLongestCallData))));
               });
}

// Takes what is left of an output's raw bytes. `next` runs only if nobody has written others among them.
void WorkerExchange::drain_output(event::Pump::Transfer transfer, std::function<void(std::string kept)> next) {
  transfer.is_from_packets = true;
  pump(std::move(transfer), [this, next = std::move(next)](event::Pump::Transfer rest) {
    channel_.take_back_stdout(behind_output_ + rest.excess, end_mark_,
                              [next, kept = std::move(rest.kept)]() mutable { next(std::move(kept)); });
  });
}

void WorkerExchange::pump(event::Pump::Transfer transfer, std::function<void(event::Pump::Transfer rest)> next) {
  const auto done = [this, next = std::move(next)](event::Pump::End end, event::Pump::Transfer rest) {
    if (end != event::Pump::End::whole) return listener_.closed_a_pipe();
    next(std::move(rest));
  };
  pumping_ = services_.pump.start(std::move(transfer), lifetime_.guard(done));
}

void WorkerExchange::end(Ending ending, Payload output) {
  input_ = {};
  listener_.exchanged(std::move(ending), std::move(output));
}

void WorkerExchange::stop() {
  channel_.stop();
  lifetime_.end();
  services_.pump.stop(pumping_);
  if (after_parsing_) services_.loop.later(std::exchange(after_parsing_, nullptr));
  is_parsing_ = false;
}

void WorkerExchange::finish(bool has_succeeded, os::Task done) {
  constexpr int kMostReads = 32;  // More than a pipe holds, in case a process outside keeps it open.
  for (int reads = 0; reads < kMostReads && channel_.listen();) ++reads;
  if (has_succeeded) channel_.note_all_written();
  channel_.stop();
  if (is_parsing_) {
    after_parsing_ = std::move(done);
    return;
  }
  stop();
  done();
}

}  // namespace bulkhead::server
