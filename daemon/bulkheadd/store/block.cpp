#include "bulkheadd/store/block.hpp"

#include <zstd.h>

#include <unordered_map>

#include "bulkheadd/store/rows.hpp"
#include "common/base/invariant.hpp"

namespace bulkhead::store {
namespace {

template <Record T>
std::string compress(const T& record) {
  const std::string plain = packed::pack(record);
  std::string frame(::ZSTD_compressBound(plain.size()), '\0');
  const std::size_t size = ::ZSTD_compress(frame.data(), frame.size(), plain.data(), plain.size(), 1);
  INVARIANT(::ZSTD_isError(size) == 0);
  frame.resize(size);
  return frame;
}

template <Record T>
Result<T> decompress(std::string_view frame) {
  const std::uint64_t size = ::ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size >= ZSTD_CONTENTSIZE_ERROR) return damaged_record();
  std::string plain(size, '\0');
  if (::ZSTD_decompress(plain.data(), size, frame.data(), frame.size()) != size) return damaged_record();
  std::optional<T> record = packed::unpack<T>(plain);
  if (!record) return damaged_record();
  return std::move(*record);
}

v2::Deltas to_deltas(const std::vector<std::uint64_t>& numbers) {
  v2::Deltas bytes;
  std::uint64_t previous = 0;
  for (const std::uint64_t number : numbers) {
    const std::uint64_t delta = number - previous;
    std::uint64_t zigzag = (delta << 1U) ^ -(delta >> 63U);
    for (; zigzag >= 0x80; zigzag >>= 7U) bytes += static_cast<char>(zigzag | 0x80U);
    bytes += static_cast<char>(zigzag);
    previous = number;
  }
  return bytes;
}

std::vector<std::uint64_t> from_deltas(const v2::Deltas& bytes) {
  std::vector<std::uint64_t> numbers;
  numbers.reserve(bytes.size());
  std::uint64_t number = 0;
  std::uint64_t zigzag = 0;
  unsigned shift = 0;
  for (const char byte : bytes) {
    const std::uint64_t bits = static_cast<unsigned char>(byte);
    zigzag |= (bits & 0x7fU) << (shift % 64);
    shift += 7;
    if (bits >= 0x80) continue;
    number += (zigzag >> 1U) ^ -(zigzag & 1U);
    numbers.push_back(number);
    zigzag = shift = 0;
  }
  return numbers;
}

// Keeps each record once, and gives its place.
class Distinct {
 public:
  explicit Distinct(std::vector<std::string>& records) : records_(records) {}

  std::uint64_t add(std::string record) {
    const auto [entry, is_new] = places_.try_emplace(std::move(record), records_.size());
    if (is_new) records_.push_back(entry->first);
    return entry->second;
  }

 private:
  std::vector<std::string>& records_;
  std::unordered_map<std::string, std::uint64_t> places_;
};

}  // namespace

std::string Block::encode_tokens(std::span<const StoredJob> jobs) {
  v2::Tokens stored;
  for (const StoredJob& job : jobs) stored.token.push_back(job.token);
  return compress(stored);
}

Result<std::vector<std::string>> Block::decode_tokens(std::string_view bytes) {
  return TRY(decompress<v2::Tokens>(bytes)).token;
}

std::string Block::encode_jobs(std::span<const StoredJob> jobs) {
  Block block;
  v2::Jobs& stored = block.stored_;
  Distinct distinct_jobs(stored.distinct_jobs);
  Distinct distinct_launches(stored.distinct_launches);
  for (const StoredJob& whole : jobs) {
    PendingJob job = whole.job;
    Program launch = whole.launch;
    JobRecord& record = job.record;
    Links& links = record.links.edit();
    if (record.command == shown_command(launch.argv)) record.command = {};
    const Duration arrived = std::exchange(job.arrived, {}).time_since_epoch();
    const Duration submitted = std::exchange(record.submitted, {}).time_since_epoch();
    block.ids_.push_back(std::exchange(record.id, 0));
    block.arrivals_.push_back(arrived.count());
    block.clock_offsets_.push_back((submitted - arrived).count());
    block.fingerprints_.push_back(std::exchange(links.fingerprint, 0));
    block.contexts_.push_back(whole.context);
    stored.key.push_back(std::exchange(links.key, {}));
    stored.argv.push_back(std::exchange(launch.argv.joined, {}));
    stored.output_file.push_back(std::exchange(launch.output_file, {}));
    block.job_shapes_.push_back(distinct_jobs.add(encode(job)));
    block.launch_shapes_.push_back(distinct_launches.add(encode(launch)));
  }
  block.for_each_column([](v2::Deltas& deltas, const Numbers& numbers) { deltas = to_deltas(numbers); });
  return compress(stored);
}

Result<Block> Block::decode_jobs(std::string_view bytes) {
  Block block;
  block.stored_ = TRY(decompress<v2::Jobs>(bytes));
  const v2::Jobs& stored = block.stored_;
  const std::size_t count = stored.argv.size();
  bool is_whole = count > 0 && stored.key.size() == count && stored.output_file.size() == count;
  block.for_each_column([&](const v2::Deltas& deltas, Numbers& numbers) {
    numbers = from_deltas(deltas);
    is_whole = is_whole && numbers.size() == count;
  });
  if (!is_whole || std::ranges::max(block.job_shapes_) >= stored.distinct_jobs.size() ||
      std::ranges::max(block.launch_shapes_) >= stored.distinct_launches.size()) {
    return damaged_record();
  }
  block.decoded_shapes_.resize(stored.distinct_jobs.size());
  return block;
}

Result<PendingJob> Block::job_at(std::size_t place) {
  auto& shape = decoded_shapes_[job_shapes_[place]];
  if (!shape) {
    shape = std::make_unique<PendingJob>(TRY(decode_whole<PendingJob>(stored_.distinct_jobs[job_shapes_[place]])));
  }
  Result<PendingJob> job = *shape;
  JobRecord& record = job->record;
  job->arrived = Instant(Duration(arrivals_[place]));
  record.id = ids_[place];
  record.submitted = WallTime(Duration(arrivals_[place] + clock_offsets_[place]));
  record.links = Links{record.links->batch, record.links->parent, stored_.key[place], fingerprints_[place]};
  if (record.command.empty()) record.command = shown_command(argv_at(place));
  return job;
}

Result<Program> Block::launch_at(std::size_t place) const {
  Program launch = TRY(decode_whole<Program>(stored_.distinct_launches[launch_shapes_[place]]));
  launch.argv = argv_at(place);
  launch.output_file = stored_.output_file[place];
  return launch;
}

Words Block::argv_at(std::size_t place) const {
  Words argv;
  argv.joined = stored_.argv[place];
  return argv;
}

}  // namespace bulkhead::store
