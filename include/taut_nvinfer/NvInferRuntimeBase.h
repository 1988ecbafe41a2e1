// Programs include this for a part of what NvInferRuntime.h has.
#pragma once

#include "NvInferRuntime.h"
