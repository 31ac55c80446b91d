// Between the types that the programs use and those of the keeper's schema, field by field.
#pragma once

#include "protocol/keeper_protocol.hpp"
#include "protocol/keeper_schema.hpp"

namespace bulkhead::keeper {

schema::Request to_schema(KeeperRequest request);
KeeperRequest from_schema(schema::Request request);

schema::Report to_schema(Report report);
Report from_schema(schema::Report report);

schema::Ended to_schema(Ended ended);
Ended from_schema(schema::Ended ended);

schema::Ending to_schema(Ending ending);
Ending from_schema(schema::Ending ending);

schema::Layout to_schema(Layout layout);
Layout from_schema(schema::Layout layout);

}  // namespace bulkhead::keeper
