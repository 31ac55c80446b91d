// Between the model and the bytes of the records in records.hpp.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bulkhead::store {

// T is PendingJob, FinishedJob, Program, Note, AlertSpan, or a vector of AlertSpan or of SavedPool.
template <class T>
std::string encode(const T& model);

template <class T>
std::optional<T> decode(std::string_view bytes);

}  // namespace bulkhead::store
