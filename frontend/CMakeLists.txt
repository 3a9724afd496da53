find_program(ANTLR antlr4 REQUIRED)
find_path(ANTLR_INCLUDE antlr4-runtime.h PATH_SUFFIXES antlr4-runtime REQUIRED)
find_library(ANTLR_RUNTIME antlr4-runtime REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)

gridfuse_folder(frontend gridfuse_ir)

set(grammar ${CMAKE_CURRENT_SOURCE_DIR}/syntax/Gridfuse.g4)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(recognisers ${generated}/GridfuseLexer.cpp ${generated}/GridfuseParser.cpp)
add_custom_command(
  OUTPUT ${recognisers} ${generated}/GridfuseLexer.h ${generated}/GridfuseParser.h
  COMMAND ${ANTLR} -Dlanguage=Cpp -Werror -no-listener -package gridfuse -Xexact-output-dir
          -o ${generated} ${grammar}
  DEPENDS ${grammar})

file(GLOB prelude CONFIGURE_DEPENDS prelude/*.expr)
add_custom_command(
  OUTPUT ${generated}/prelude_text.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${prelude}" -DOUTPUT=${generated}/prelude_text.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedPrelude.cmake
  DEPENDS ${prelude} EmbedPrelude.cmake
  VERBATIM)

target_sources(gridfuse_frontend PRIVATE ${recognisers} ${generated}/prelude_text.cpp)
target_include_directories(gridfuse_frontend SYSTEM PRIVATE ${ANTLR_INCLUDE} ${generated})
target_link_libraries(gridfuse_frontend PRIVATE ${ANTLR_RUNTIME} ${UTF8PROC})
# ANTLR's headers were written before C++20 gave u8"" literals a type of their own.
set_source_files_properties(${recognisers} PROPERTIES COMPILE_OPTIONS "-fno-char8_t;-w")
set_source_files_properties(syntax/parse.cpp syntax/recognise.cpp syntax/tokens.cpp PROPERTIES
                            COMPILE_OPTIONS -fno-char8_t
                            OBJECT_DEPENDS ${generated}/GridfuseParser.h)
