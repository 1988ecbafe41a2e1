# cmake -DFOLDER=... -DOUTPUT=... -P: writes the kernel headers into a C++ file, for NVRTC.
file(GLOB headers RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(header ${headers})
  file(READ ${FOLDER}/${header} text)
  string(APPEND entries "      {\"${header}\", R\"header(${text})header\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/build/compiler.h\"

std::span<const taut::cuda::KernelHeader> taut::cuda::kernel_headers() {
  static const KernelHeader headers[] = {
${entries}  };
  return headers;
}
")
