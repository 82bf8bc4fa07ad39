// Builds a file into the program. The Makefile must name it as a prerequisite of the object.
#pragma once

// Defines `const char name[]`, the file's text with a terminator. The path starts at the root.
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");       \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */                              \
        __attribute__((visibility("hidden")))
