// The kernels that a schedule adds for its branches, loops and states. No plan holds them, and the
// runtime has no compiler, so they are PTX for the driver to compile.
#pragma once

#include <cstdint>

namespace taut::cuda {

/// As `copy_rows` reads it. Addresses, pitches and strides are multiples of the unit.
struct CopyArguments {
  const void* from;
  void* to;
  std::int64_t units, row_units;
  std::int64_t from_pitch, to_pitch, trip_stride;
  std::int64_t unit;  ///< 16, 4 or 1 bytes.
};

/// Row y of the grid does copy y, a unit to a thread at a time.
inline constexpr const char* kCopyRowsPtx = R"(
.version 8.0
.target sm_75
.address_size 64

.visible .entry copy_rows(.param .u64 counter, .param .align 8 .b8 copies[1024]) {
  .reg .pred %done, %is_still, %is_16, %is_4, %is_1;
  .reg .b32 %copy, %block, %blocks, %thread, %threads, %word<4>;
  .reg .b64 %entry, %from, %to, %units, %row_units, %from_pitch, %to_pitch, %trip_stride, %unit;
  .reg .b64 %trip, %index, %step, %row, %offset, %source, %destination;

  mov.u32 %copy, %ctaid.y;
  mov.b64 %entry, copies;
  mad.wide.u32 %entry, %copy, 64, %entry;
  ld.param.u64 %from, [%entry];
  ld.param.u64 %to, [%entry+8];
  ld.param.u64 %units, [%entry+16];
  ld.param.u64 %row_units, [%entry+24];
  ld.param.u64 %from_pitch, [%entry+32];
  ld.param.u64 %to_pitch, [%entry+40];
  ld.param.u64 %trip_stride, [%entry+48];
  ld.param.u64 %unit, [%entry+56];
  setp.eq.u64 %is_16, %unit, 16;
  setp.eq.u64 %is_4, %unit, 4;
  setp.eq.u64 %is_1, %unit, 1;

  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %index, %thread;
  mad.wide.u32 %index, %block, %threads, %index;
  mul.wide.u32 %step, %blocks, %threads;

  setp.eq.u64 %is_still, %trip_stride, 0;
  @%is_still bra next;
  ld.param.u64 %source, [counter];
  ld.u64 %trip, [%source];
  mad.lo.u64 %to, %trip, %trip_stride, %to;

next:
  setp.ge.u64 %done, %index, %units;
  @%done ret;
  div.u64 %row, %index, %row_units;
  mul.lo.u64 %offset, %row, %row_units;
  sub.u64 %offset, %index, %offset;
  mul.lo.u64 %offset, %offset, %unit;
  mad.lo.u64 %source, %row, %from_pitch, %from;
  add.u64 %source, %source, %offset;
  mad.lo.u64 %destination, %row, %to_pitch, %to;
  add.u64 %destination, %destination, %offset;
  @%is_16 ld.v4.u32 {%word0, %word1, %word2, %word3}, [%source];
  @%is_16 st.v4.u32 [%destination], {%word0, %word1, %word2, %word3};
  @%is_4 ld.u32 %word0, [%source];
  @%is_4 st.u32 [%destination], %word0;
  @%is_1 ld.u8 %word0, [%source];
  @%is_1 st.u8 [%destination], %word0;
  add.u64 %index, %index, %step;
  bra next;
}
)";

/// The start of the two modules below. The function sets the counter to 0, or adds 1 to it.
inline constexpr const char* kAdvancePtx = R"(
.version 8.0
.target sm_75
.address_size 64

.func (.reg .b64 %count) advance(.reg .b64 %counter, .reg .b64 %restarts) {
  .reg .pred %goes_on;

  setp.eq.u64 %goes_on, %restarts, 0;
  mov.u64 %count, 0;
  @%goes_on ld.u64 %count, [%counter];
  @%goes_on add.u64 %count, %count, 1;
  st.u64 [%counter], %count;
  ret;
}
)";

/// One thread advances the counter.
inline constexpr const char* kCountPtx = R"(
.visible .entry count(.param .u64 counter, .param .u64 restarts) {
  .reg .b64 %counter, %restarts, %count;

  ld.param.u64 %counter, [counter];
  ld.param.u64 %restarts, [restarts];
  call.uni (%count), advance, (%counter, %restarts);
  ret;
}
)";

/// The same, and it sets a conditional node's value: whether the count is below the limit, the flag
/// is set, and the host has not asked to stop. Reading the host's memory is slow, so only every
/// eighth trip does it. The driver supplies cudaGraphSetConditional.
inline constexpr const char* kDecidePtx = R"(
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

.visible .entry decide(.param .u64 counter, .param .u64 restarts, .param .u64 limit,
                       .param .u64 limit_address, .param .u64 flag_address,
                       .param .u64 stop_address, .param .u64 node_handle) {
  .reg .pred %has_limit, %has_flag, %looks, %runs;
  .reg .b32 %flag, %stop, %value;
  .reg .b64 %address, %restarts, %count, %limit, %phase, %handle;

  ld.param.u64 %address, [counter];
  ld.param.u64 %restarts, [restarts];
  call.uni (%count), advance, (%address, %restarts);

  ld.param.u64 %limit, [limit];
  ld.param.u64 %address, [limit_address];
  setp.ne.u64 %has_limit, %address, 0;
  @%has_limit ld.u64 %limit, [%address];

  mov.u32 %flag, 1;
  ld.param.u64 %address, [flag_address];
  setp.ne.u64 %has_flag, %address, 0;
  @%has_flag ld.u8 %flag, [%address];

  mov.u32 %stop, 0;
  ld.param.u64 %address, [stop_address];
  and.b64 %phase, %count, 7;
  setp.eq.u64 %looks, %phase, 7;
  @%looks ld.volatile.u32 %stop, [%address];

  setp.lt.s64 %runs, %count, %limit;
  setp.ne.and.u32 %runs, %flag, 0, %runs;
  setp.eq.and.u32 %runs, %stop, 0, %runs;
  selp.u32 %value, 1, 0, %runs;
  ld.param.u64 %handle, [node_handle];
  {
    .param .b64 first;
    .param .b32 second;
    st.param.b64 [first], %handle;
    st.param.b32 [second], %value;
    call.uni cudaGraphSetConditional, (first, second);
  }
  ret;
}
)";

}  // namespace taut::cuda
