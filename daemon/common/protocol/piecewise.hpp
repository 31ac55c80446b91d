#pragma once

#include <list>
#include <span>

#include "common/base/payload.hpp"

namespace bulkhead::protocol {

// The value of a field of Bytes that was left empty when its message was encoded.
struct Attachment {
  std::string_view field;
  Payload bytes;
};

// Encodes a message a piece at a time, so that a reader who takes none of it costs no more than its attachments.
class PiecewiseMessage {
 public:
  // The attachments come in the order of their fields.
  PiecewiseMessage(std::string message, std::span<const Attachment> attachments);

  [[nodiscard]] bool is_done() const { return parts_.empty(); }

  // The first piece of an attachment takes time in proportion to all of it.
  std::string next();

 private:
  struct Part {
    std::string before;
    Attachment attachment;
    std::size_t offset = 0;
    bool is_text = false;
  };

  static void append_piece(std::string& out, Part& part);

  std::list<Part> parts_;  // The last has no attachment.
};

}  // namespace bulkhead::protocol
