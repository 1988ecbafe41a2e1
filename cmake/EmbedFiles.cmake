# The script behind taut_embed.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"

std::span<const ${TYPE}> ${FUNCTION}() {
  static const ${TYPE} files[] = {
${entries}  };
  return files;
}
")
