# cmake -DFILES=a;b -DPROTOS=c -DOUTPUT=assets.cpp -P embed.cmake: defines what assets.h declares.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

function(read_as_literal file result)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  set(${result} "\"${bytes}\"sv" PARENT_SCOPE)
endfunction()

read_as_literal(${PROTOS} protos)
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  cmake_path(GET file EXTENSION LAST_ONLY extension)
  string(REPLACE "index.html" "" name "${name}")
  read_as_literal(${file} bytes)
  string(APPEND entries "      Asset{\"/${name}\", \"${type${extension}}\", ${bytes}},\n")
endforeach()

file(WRITE ${OUTPUT} "#include <array>

#include \"producer/http/assets.h\"

using namespace std::string_view_literals;

std::string_view drainq::producer::http::commented_protos() { return ${protos}; }

std::span<const drainq::producer::http::Asset> drainq::producer::http::assets() {
  static constexpr std::array all{
${entries}  };
  return all;
}
")
