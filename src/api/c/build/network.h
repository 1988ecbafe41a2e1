#pragma once

#include <taut/c_api.h>
#include <taut/taut.h>

#include <set>

struct TautNetwork {
  taut::Network network;
  std::set<std::string> names = {};  ///< Of the values that the caller has been given.
};
