# cmake -DFILES=a;b -DOUTPUT=assets.cpp -P embed.cmake: defines what assets.h declares.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.json "application/json")
set(type.svg "image/svg+xml")

foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  cmake_path(GET file EXTENSION LAST_ONLY extension)
  string(REPLACE "index.html" "" name "${name}")
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "      Asset{\"/${name}\", \"${type${extension}}\", \"${bytes}\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include <array>

#include \"producer/http/assets.h\"

std::span<const drainq::producer::http::Asset> drainq::producer::http::assets() {
  static constexpr std::array all{
${entries}  };
  return all;
}
")
