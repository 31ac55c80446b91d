#include "common/base/text.hpp"
#include "common/protocol/api.hpp"
#include "common/protocol/codec.hpp"

namespace bulkhead::api {
namespace {

constexpr const char* kPreamble = R"(# Runs jobs in isolated pools of CPUs and cgroups.
# Durations are seconds, and times are seconds since 1970. What is not text travels in the field's _base64 twin.
interface io.bulkhead
)";

constexpr const char* kErrors = R"(
# The pool does not take the work now. No job was made.
error Rejected(pool: string, reason: {}, message: string)

# No slot came free in time, and nothing has started.
error Expired(pool: string, message: string)

error NoSuchPool(message: string)

# There never was such a job, or it has left the history.
error NoSuchJob(message: string)

# It has been released or cancelled, or was not resumed in time.
error NoSuchLease(message: string)

error NotPermitted(message: string)

# The message or the request makes no sense.
error Invalid(message: string)

# The caller would wait for itself, or is nested too deep.
error Deadlock(message: string)

error LimitExceeded(message: string)

# The store or the keeper is out of order.
error Unavailable(message: string)

error TimedOut(message: string)
)";

constexpr const char* kService = R"(# What every Varlink service provides.
interface org.varlink.service

method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: []string)

method GetInterfaceDescription(interface: string) -> (description: string)

error InterfaceNotFound(interface: string)

error MethodNotFound(method: string)

error InvalidParameter(parameter: string)

error ExpectedMore()
)";

template <class T>
std::string type_name() {
  if constexpr (kIsOptional<T>) {
    return type_name<typename T::value_type>();
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>) {
    return "string";
  } else if constexpr (std::is_same_v<T, Words>) {
    return "[]string";
  } else if constexpr (kIsVector<T>) {
    return "[]" + type_name<typename T::value_type>();
  } else if constexpr (Record<T>) {
    return T::kName;
  } else if constexpr (NamedEnum<T>) {
    return text("({})", join(kNames<T>, ", "));
  } else if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else {
    return std::is_integral_v<T> ? "int" : "float";
  }
}

template <Record R>
std::string field_list() {
  std::vector<std::string> fields;
  const R record{};
  for_each_field(record, [&]<class T>(std::string_view name, const T&) {
    const std::string type = (protocol::kIsNullable<T> ? "?" : "") + type_name<T>();
    fields.push_back(text("{}: {}", name, type));
    if (protocol::HasTwin<T>) fields.push_back(text("{}_base64: {}", name, type));
  });
  return fields.size() <= 2 ? text("({})", join(fields, ", ")) : text("(\n  {}\n)", join(fields, ",\n  "));
}

std::string comment(std::string_view about) { return text("\n# {}\n", join(split(about, '\n'), "\n# ")); }

template <class... Type, class... Method>
std::string declarations(std::tuple<Type...>* /*types*/, std::tuple<Method...>* /*methods*/) {
  std::string all;
  ((all += text("{}type {} {}\n", comment(Type::kAbout), Type::kName, field_list<Type>())), ...);
  ((all += text("{}method {}{} -> {}\n", comment(Method::kAbout), Method::kName, field_list<typename Method::In>(),
                field_list<typename Method::Out>())),
   ...);
  return all;
}

}  // namespace

std::optional<std::string> describe_interface(std::string_view interface) {
  if (interface == "org.varlink.service") return kService;
  if (interface != "io.bulkhead") return std::nullopt;
  return kPreamble + declarations(static_cast<Types*>(nullptr), static_cast<Methods*>(nullptr)) +
         text(kErrors, type_name<Rejection>());
}

}  // namespace bulkhead::api
