// Every kernel family. Each is defined in its own folder.
#pragma once

#include <array>

#include "backends/cuda/families/family.h"

namespace taut::cuda {

extern const Family kClusterRnn, kCublasLt, kCudnn, kDecodingAttention, kDepthwise, kDirectConv,
    kElementwise, kFft, kGeneric, kGridRnn, kMmaAttention, kMmaGemm, kMultistageGemm, kNms, kReduce,
    kScalarAttention, kScan, kScatter, kSimtGemm, kSort, kStem, kStreamingGemm, kTopK, kWeightOnly,
    kWgmmaAttention, kWgmmaGemm;
extern const Family kMmaExperts, kMmaDepthwise, kSimtExperts, kToeplitz, kWgmmaExperts;
extern const Family kIntegerGemv, kSparseGemm, kStreamingWeightOnly, kWgmmaWeightOnly;
extern const Family kBackToBack, kExcitation, kExpansion, kGatedGemm, kGroupNorm, kNormChain,
    kPooledStem, kStemExpansion;

/// In the order in which they are asked, which is from the likeliest to be fastest to the least.
inline constexpr std::array kFamilies{
    &kExpansion,            // chains of a pointwise and a depthwise convolution
    &kStemExpansion,        // those of a stem and a depthwise convolution
    &kExcitation,           // those of a squeeze-and-excite block
    &kPooledStem,           // those of a stem and a max pool
    &kBackToBack,           // those of two matmuls with a wide intermediate, on Hopper
    &kNormChain,            // those of two matmuls and the norm between them, on Hopper
    &kGatedGemm,            // those of a matmul and a gate, on Hopper
    &kGroupNorm,            // those of a convolution and a norm over its pixels, on Hopper
    &kSort,                 // sorts
    &kTopK,                 // top-k by selection
    &kNms,                  // non-maximum suppression
    &kFft,                  // Fourier transforms
    &kScan,                 // cumulative sums and products, and the positions of true elements
    &kScatter,              // scatters
    &kWgmmaExperts,         // grouped matmuls with many rows on Hopper
    &kMmaExperts,           // those with few rows
    &kSimtExperts,          // those in float32, or of any shape
    &kClusterRnn,           // small LSTMs, GRUs and simple RNNs
    &kGridRnn,              // large ones
    &kDecodingAttention,    // Flash-Decoding
    &kWgmmaAttention,       // FlashAttention-3
    &kMmaAttention,         // FlashAttention-2
    &kScalarAttention,      // attention without tensor cores
    &kStem,                 // convolutions over very few channels
    &kDirectConv,           // convolutions with stride 1 on Hopper
    &kIntegerGemv,          // matmuls of one row with 4-bit weights, from Hopper on
    &kStreamingWeightOnly,  // those of a few rows with quantized weights
    &kWgmmaWeightOnly,      // those of any number of rows on Hopper
    &kStreamingGemm,        // matmuls of a few rows
    &kSparseGemm,           // matmuls with 2:4 sparse weights on Hopper
    &kWgmmaGemm,            // matmuls and convolutions on Hopper
    &kMultistageGemm,       // those on other GPUs
    &kToeplitz,             // depthwise convolutions of 16 bits over an image, with stride 1
    &kMmaDepthwise,         // those with strides too
    &kDepthwise,            // any others
    &kCublasLt,             // matmuls
    &kCudnn,                // convolutions and attention
    &kMmaGemm,              // matmuls and convolutions with a small K or N
    &kSimtGemm,             // matmuls and convolutions in float32, or of any shape
    &kWeightOnly,           // matmuls with quantized weights
    &kElementwise,          // maps, views and gathers
    &kReduce,               // reductions, norms, softmaxes and pools
    &kGeneric,              // the last resort for matmuls and convolutions
};

}  // namespace taut::cuda
