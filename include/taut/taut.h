// The whole API. Link with taut::taut.
#pragma once

#include <taut/builder.h>
#include <taut/config.h>
#include <taut/generate.h>
#include <taut/network.h>
#include <taut/partition.h>
#include <taut/refit.h>
#include <taut/runtime.h>
